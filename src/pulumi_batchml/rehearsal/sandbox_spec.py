"""The stack that stands for another in the sandbox, and how the two differ."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pulumi_batchml.core.kube.duration import seconds_in
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model import versions
from pulumi_batchml.core.model.plan import Plan
from pulumi_batchml.core.release import installations
from pulumi_batchml.plan.render.overrides import apply_overrides
from pulumi_batchml.plan.render.platform import load_upstream, render_platform
from pulumi_batchml.plan.render.sandbox import for_sandbox
from pulumi_batchml.rehearsal.report import Note
from pulumi_batchml.sandbox.substitutions import at_pinned_release, brings_chart, without_images
from pulumi_batchml.spec.base import SpecError
from pulumi_batchml.spec.controllers import OperatorSpec, SchedulerSpec
from pulumi_batchml.spec.parse import PLATFORM_KEY, parse_platform
from pulumi_batchml.spec.platform import PlatformSpec
from pulumi_batchml.spec.stack_file import Stack

RECLAIM_SECONDS = 3
READY_SECONDS = 15

_NO_IMAGES = "its images are left out, since none is pulled"


@dataclass(frozen=True)
class Twin:
    """The stack that is deployed, with the same pools, queues, teams and guard."""

    stack: Stack
    notes: list[Note]


def twin_of(
    stack: Stack,
    kubernetes_version: str,
    lent_pools: Collection[str] = (),
    stuck_pools: Collection[str] = (),
) -> Twin:
    """The sandbox runs that minor version. Preemptible jobs are to run on `lent_pools`, and jobs
    that cannot pull their images on `stuck_pools`."""
    spec, region = stack.spec, stack.config.get("aws:region")
    config = spec.as_config()
    # Built anew, so that no way to reach a real cluster or another stack can come along.
    config["cluster"] = {
        "name": spec.cluster.name,
        "mode": "sandbox",
        "kubernetesVersion": kubernetes_version,
        "identity": spec.cluster.identity,
        "systemNodes": spec.cluster.controller_nodes.as_config(),
    }
    installed = {"mode": "install", "version": None}
    config["scheduler"] |= installed | {"queueGates": spec.scheduler.lifts_gates}
    config["guard"]["mode"] = None  # Whichever the sandbox's Kubernetes serves.
    config["devicePlugins"] = {"mode": "install"}
    config["operators"] = [at_pinned_release(one) | installed for one in spec.operators]
    for team in config["teams"].values():
        del team["jobs"]  # They are checked against the stack itself.
    hurried = list(_hurried(spec, lent_pools, stuck_pools))
    for name, key, time in hurried:
        config["pools"][name][key] = time

    bare = parse_platform(config | {"overrides": {}}, region)
    config["overrides"], on_overrides = _overrides(spec, bare, stack.folder)
    notes = [
        *_on_cluster(spec),
        *_on_kubernetes(spec, kubernetes_version),
        *_on_controllers(spec),
        *_on_hardware(spec),
        *(Note(f"pools.{name}.{key}", f"shortened to {time}") for name, key, time in hurried),
        *_on_access(spec),
        *_on_volumes(spec),
        *on_overrides,
    ]
    twin = replace(
        stack,
        # Progress shows this name, and must not read as if the stack itself were deployed.
        path=stack.path.with_name(f"{stack.path.name}'s sandbox twin"),
        config=stack.config | {PLATFORM_KEY: config},
        spec=parse_platform(config, region),
        settings={},
    )
    return Twin(twin, notes)


def notes_on_local_aws(spec: PlatformSpec, kubernetes_version: str) -> list[Note]:
    """There the stack is its own twin."""
    notes = [
        Note("--aws", "moto and replies of ours stand in for AWS, and machines are fake"),
        *_on_kubernetes(spec, kubernetes_version),
        *_on_controllers(spec),
        *_on_volumes(spec),
    ]
    if spec.cluster.mode == "existing":
        notes.append(Note("cluster.mode", "a new cluster stands in, without your pools and pods"))
    for key, patch in spec.overrides.items():
        if without_images(key, patch) != patch:
            notes.append(Note(f"overrides.{key}", _NO_IMAGES))
    return notes


def _hurried(
    spec: PlatformSpec, lent_pools: Collection[str], stuck_pools: Collection[str]
) -> Iterator[tuple[str, str, str]]:
    """The pool, key and shorter value of each wait that the rehearsal would have to sit out."""
    for name, pool in sorted(spec.pools.items()) if spec.has_gate else ():
        if name in lent_pools and (seconds_in(pool.reclaim_after) or 0) > RECLAIM_SECONDS:
            yield name, "reclaimAfter", f"{RECLAIM_SECONDS}s"
        if name in stuck_pools and (seconds_in(pool.ready_deadline) or 0) > READY_SECONDS:
            yield name, "readyDeadline", f"{READY_SECONDS}s"


def _overrides(
    spec: PlatformSpec, bare: PlatformSpec, folder: Path
) -> tuple[dict[str, Manifest], list[Note]]:
    if not spec.overrides:
        return {}, []
    plan = render_platform(bare, {one.name: load_upstream(one, folder) for one in bare.operators})
    deployed = for_sandbox(plan, bare.pools, Path())
    kept, notes = {}, []
    for key, patch in spec.overrides.items():
        subject = f"overrides.{key}"
        if _has(plan, key):
            kept[key] = without_images(key, patch)
        if key.startswith("EC2NodeClass/"):
            notes.append(Note(subject, "fake machines have the sizes that the pool's keys give"))
        elif not _has(plan if key.startswith("NodeOverlay/") else deployed, key):
            notes.append(Note(subject, "left out, since the sandbox has no such thing"))
        elif kept[key] != patch:
            notes.append(Note(subject, _NO_IMAGES))
    return kept, notes


def _has(plan: Plan, key: str) -> bool:
    try:
        apply_overrides(plan, {key: {}})
    except SpecError:
        return False
    return True


def _on_cluster(spec: PlatformSpec) -> Iterator[Note]:
    cluster = spec.cluster
    if cluster.mode == "create":
        yield Note("cluster.mode", "no VPC, EKS cluster or IAM role is made")
    elif cluster.mode == "existing":
        yield Note("cluster.mode", "an empty cluster stands in, without your other pools and pods")
    if cluster.from_stack:
        yield Note("cluster.fromStack", f"{cluster.from_stack.name} is not read")
    if spec.karpenter.feature_gates.keys() - {"nodeRepair"}:
        yield Note("karpenter.featureGates", "the sandbox's Karpenter has its default gates")


def _on_kubernetes(spec: PlatformSpec, served: str) -> Iterator[Note]:
    if (stated := spec.cluster.kubernetes_version) != served:
        yield Note("cluster.kubernetesVersion", f"the sandbox runs {served}, not {stated}")
        if spec.chosen_guard.mode == "policies":
            yield Note("guard", "the webhook stands in for its policies, where none is served")


def _on_controllers(spec: PlatformSpec) -> Iterator[Note]:
    karpenter = spec.karpenter
    if karpenter.version not in (None, versions.KARPENTER):
        text = f"the sandbox runs {versions.KARPENTER}, not {karpenter.version}"
        yield Note("karpenter.version", text)
    controllers: list[SchedulerSpec | OperatorSpec] = [spec.scheduler, *spec.operators]
    for one in controllers:
        subject = "scheduler" if one is spec.scheduler else "operators"
        version = installations()[one.name].version
        pinned = f"{one.name} {version}"
        if one.mode == "existing":
            text = "with the platform's settings stands in for yours, which batchml doctor checks"
            yield Note(subject, f"{pinned} {text}")
        elif one.version not in (None, version):
            yield Note(subject, f"the sandbox runs {pinned}, not {one.version}")
    if spec.mirror:
        yield Note("mirror", "nothing is pulled from it")
    for operator in spec.operators:
        if operator.source and brings_chart(operator):
            yield Note(
                "operators", f"{operator.name} comes from the sandbox's chart, not its source"
            )


def _on_hardware(spec: PlatformSpec) -> Iterator[Note]:
    if spec.device_plugins.mode == "existing":
        yield Note("devicePlugins", "yours do not run: fake machines come with their devices")
    if spec.gpu_metrics:
        yield Note("gpuMetrics", "the exporter does not run")
    for name, pool in spec.pools.items():
        if pool.efa:
            yield Note(f"pools.{name}.efa", "its devices are numbers on fake machines")
        if pool.all_reservations:
            yield Note(
                f"pools.{name}.{pool.reservations_key}", "its nodes are on-demand, up to maxNodes"
            )
        if pool.placement_group:
            yield Note(f"pools.{name}.placementGroup", "left out")
        if pool.placement_groups:
            yield Note(f"pools.{name}.placementGroups", "left out")


def _on_access(spec: PlatformSpec) -> Iterator[Note]:
    if any(team.all_buckets or team.principals for team in spec.teams.values()):
        yield Note("teams", "IAM roles, access entries and buckets are left out")
    for name in [name for name, team in spec.teams.items() if team.namespaces]:
        yield Note(f"teams.{name}.namespaces", f"they start empty, and the jobs run in {name}")


def _on_volumes(spec: PlatformSpec) -> Iterator[Note]:
    for name, team in spec.teams.items():
        if team.volumes:
            yield Note(f"teams.{name}.volumes", "their claims are bound, and never mounted")
