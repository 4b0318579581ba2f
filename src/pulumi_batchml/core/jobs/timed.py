"""Kinds that make a job of another kind now and then."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace

from pulumi_batchml.core.jobs.kind import AdmissionView, JobKind, PodPart
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.kube.inventory import Entry, Place
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, branch, dig, spell
from pulumi_batchml.core.kube.shapes import METADATA, FieldError, check_shape, required
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang, Role

_MARKS = ("labels", "annotations")
_OURS = "batchml.io/"


class TimedKind(JobKind):
    """Its run is placed and judged as any job of that kind, and is then written back."""

    has_one_gang = False
    is_lasting = True

    def __init__(
        self,
        api_version: str,
        kind: str,
        makes: JobKind,
        spec: tuple[str, ...],
        metadata: tuple[str, ...] | None = None,
    ) -> None:
        """`spec` and `metadata` are where it keeps its runs'. With None, they get its own marks."""
        self.api_version, self.kind, self.makes = api_version, kind, makes
        self.spec, self.metadata = spec, metadata
        self.operator, self.scheduler = makes.operator, makes.scheduler
        self.alternative = makes.alternative
        self.deadline_path = self.path_of(makes.deadline_path)

    def run_of(self, timer: Manifest) -> Manifest:
        """The job that it makes, under its own name. The two share their spec."""
        metadata = dict(check_shape(timer, ("metadata",), dict) or {})
        if self.metadata:
            written = check_shape(timer, self.metadata, METADATA) or {}
            ours = self._own_notes(timer)
            metadata["labels"] = written.get("labels")
            metadata["annotations"] = (written.get("annotations") or {}) | ours or None
        return {
            "apiVersion": self.makes.api_version,
            "kind": self.makes.kind,
            "metadata": {key: value for key, value in metadata.items() if value is not None},
            "spec": required(timer, self.spec, dict),
        }

    def holding(self, timer: Manifest, run: Manifest) -> Manifest:
        """A copy that makes that job."""
        held = {key: value for key, value in timer.items() if key != "status"}
        held = _with(held, self.spec, run["spec"]) | {"metadata": run["metadata"]}
        if not self.metadata:
            return held
        marks = {key: run["metadata"][key] for key in _MARKS if run["metadata"].get(key)}
        others = {k: v for k, v in (dig(timer, *self.metadata) or {}).items() if k not in _MARKS}
        held = _with(held, self.metadata, others | marks)
        held["metadata"] = {k: v for k, v in run["metadata"].items() if k not in _MARKS} | {
            key: dict(timer["metadata"][key]) for key in _MARKS if timer["metadata"].get(key)
        }
        for key in self._own_notes(timer).keys() & marks.get("annotations", {}).keys():
            branch(held, "metadata", "annotations")[key] = marks["annotations"][key]
        return held

    def path_of(self, path: KeyPath) -> KeyPath:
        """Where it keeps that part of its run."""
        return (*self.spec, *path[1:]) if path[:1] == ("spec",) else path

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives a fault in its run the path that its author knows."""
        try:
            yield
        except FieldError as error:
            raise FieldError(self.path_of(error.path), error.problem) from None

    def asks_for_platform(self, job: Manifest) -> bool:
        try:
            return self.makes.asks_for_platform(self.run_of(job))
        except FieldError:
            return not self.is_native

    def read_among(self, entry: Entry, around: Surroundings) -> Gang:
        """Its run's gang, with the paths of that."""
        place = Within(entry.place, self.spec) if entry.place else None
        run = Entry(self.run_of(entry.value), place, reference=entry.reference)
        with self.blamed():
            return self.makes.read_among(run, around)

    def remarks(self, gang: Gang) -> Iterator[str]:
        return self.makes.remarks(gang)

    def pod_parts(self, job: Manifest) -> Iterator[PodPart]:
        parts = self.makes.pod_parts(self.run_of(job))
        return (replace(part, path=self.path_of(part.path)) for part in parts)

    def keeps_deadline(self, job: Manifest) -> bool:
        with self.blamed():
            return self.makes.keeps_deadline(self.run_of(job))

    def pod_deadline_path(self, role: Role) -> KeyPath | None:
        path = self.makes.pod_deadline_path(role)
        return path and self.path_of(path)

    @contextmanager
    def template(self, job: Manifest, role: Role) -> Iterator[Manifest]:
        with self.blamed(), self.makes.template(self.run_of(job), role) as template:
            yield template

    def shrink(self, job: Manifest, role: Role, resource: str, room: int) -> None:
        self.makes.shrink(self.run_of(job), role, resource, room)

    def dequeue(self, job: Manifest) -> None:
        self.makes.dequeue(self.run_of(job))

    def set_lifecycle(self, job: Manifest) -> None:
        self.makes.set_lifecycle(self.run_of(job))

    def admission_view(self) -> AdmissionView:
        view = self.makes.admission_view()
        texts = {one.name: getattr(view, one.name) for one in fields(view)}
        moved: Manifest = {
            key: self.in_cel(cel) for key, cel in texts.items() if isinstance(cel, str)
        }
        moved["queue_field"] = re.sub(r"^spec\b", spell(self.spec), view.queue_field)
        demand = view.demand and (self.in_cel(view.demand[0]), view.demand[1])
        return replace(view, **moved, demand=demand)

    def in_cel(self, of_run: str) -> str:
        """The expression about its run, as one about itself."""
        for key, path in (("spec", self.spec), ("metadata", self.metadata)):
            if path:
                # Each step is optional only if the one that it stands for was.
                own = "".join(rf"\g<2>{step}" for step in path)
                of_run = re.sub(rf"\b(object|dyn\(object\))(\.\??){key}\b", rf"\1{own}", of_run)
        return of_run

    def _own_notes(self, timer: Manifest) -> Manifest:
        """The platform's annotations mean its runs, wherever they are written."""
        notes = dig(timer, "metadata", "annotations") or {}
        return {key: value for key, value in notes.items() if str(key).startswith(_OURS)}


class BareTimedKind(TimedKind):
    """One whose controller hands on its run's spec, but not its own marks.

    So the pods carry what the gate must know, and a run gets the rest at admission.
    """

    def __init__(self, kind: str, makes: JobKind, spec: tuple[str, ...], longest_name: int) -> None:
        """`longest_name` leaves room for the time that it adds to a run's."""
        super().__init__(makes.api_version, kind, makes, spec)
        self._longest_name = longest_name

    def run_of(self, timer: Manifest) -> Manifest:
        name = dig(timer, "metadata", "name") or f"{dig(timer, 'metadata', 'generateName')}xxxxx"
        if isinstance(name, str) and (excess := len(name) - self._longest_name) > 0:
            problem = f"is too long for the names of its runs; shorten it by {excess}"
            raise FieldError(("metadata", "name"), problem)
        required(timer, ("spec", "schedule"), str)
        return super().run_of(timer)

    def holding(self, timer: Manifest, run: Manifest) -> Manifest:
        gang, notes = self.makes.read(run), self._own_notes(run)
        kept = {key: notes[key] for key in (labels.PREEMPTIBLE, labels.TIME) if key in notes}
        for role in gang.roles if kept else ():
            with self.makes.template(run, role) as template:
                branch(template, "metadata", "annotations").update(kept)
        if gang.priority_class:
            self.makes.set_pods_priority(run, gang.priority_class)
        return super().holding(timer, run)


@dataclass(frozen=True)
class Within:
    """The place of a run, in its timer."""

    outer: Place
    spec: KeyPath

    @property
    def file(self) -> str:
        return self.outer.file

    def line(self, path: KeyPath) -> int | None:
        return self.outer.line((*self.spec, *path[1:]) if path[:1] == ("spec",) else path)


def _with(holder: Manifest, path: tuple[str, ...], value: Manifest) -> Manifest:
    key, *rest = path
    return holder | {key: _with(holder.get(key) or {}, tuple(rest), value) if rest else value}
