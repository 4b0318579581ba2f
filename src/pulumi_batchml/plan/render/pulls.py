"""What a Plan pulls, and from where it would without its mirror."""

from dataclasses import dataclass, field

from pulumi_batchml.core.model.images import ChartImage
from pulumi_batchml.core.model.plan import Chart, Plan
from pulumi_batchml.plan.render.mirror import full_name, with_images


@dataclass(frozen=True)
class PulledChart:
    """`source`, `repository` and `version` are as `helm pull` takes them."""

    name: str
    version: str
    source: str
    repository: str | None
    target: str | None
    """The mirror, followed by the chart's name."""


@dataclass
class Pulls:
    """A target is None where the mirror leaves a thing alone, or there is no mirror."""

    charts: list[PulledChart] = field(default_factory=list)
    images: dict[str, str | None] = field(default_factory=dict)
    """Targets by source."""
    unknown: list[str] = field(default_factory=list)
    """For each image that is left out, why, and the fix."""

    def add_image(self, source: str, target: str) -> None:
        moved = target if target != source else None
        self.images[full_name(source)] = moved or self.images.get(full_name(source))


def pulls_of(public: Plan, deployed: Plan) -> Pulls:
    """`public` is `deployed` as it is rendered with no mirror."""
    pulls = Pulls()
    for before, after in zip(public.charts(), deployed.charts(), strict=True):
        if before.repository or "://" in before.chart:  # Otherwise a folder or an archive.
            target = _address(after) if _address(after) != _address(before) else None
            origin = (before.version, before.chart, before.repository)
            pulls.charts.append(PulledChart(before.name, *origin, target))
        for image in (one for one in before.images if one.is_started(before.values)):
            source, moved = image.reference(before.values), image.reference(after.values)
            if source and moved:
                pulls.add_image(source, moved)
            else:
                pulls.unknown.append(_unknown_tag(before, image))
    for source, moved in zip(_in_objects(public), _in_objects(deployed), strict=True):
        pulls.add_image(source, moved)
    return pulls


def _address(chart: Chart) -> str:
    return "/".join(filter(None, (chart.repository, chart.chart)))


def _in_objects(plan: Plan) -> list[str]:
    found: list[str] = []

    def note(image: str) -> str:
        found.append(image)
        return image

    for obj in plan.objects():
        with_images(obj, note)
    return found


def _unknown_tag(chart: Chart, image: ChartImage) -> str:
    key = image.tag.key.replace("/", ".") if image.tag else ""
    return (
        f"{image.repository(chart.values)} is not listed: only chart {chart.name} {chart.version} "
        f"knows its tag\n  fix: find {key} with `helm show values`, and set it in "
        f"overrides.Release/{chart.release}"
    )
