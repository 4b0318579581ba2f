"""The stack that stands for another in the sandbox, and how the two differ."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pulumi_batchml.kube.objects import Manifest
from pulumi_batchml.model import versions
from pulumi_batchml.model.plan import Plan
from pulumi_batchml.rehearsal.report import Note
from pulumi_batchml.render.overrides import apply_overrides
from pulumi_batchml.render.platform import load_upstream, render_platform
from pulumi_batchml.render.sandbox import for_sandbox
from pulumi_batchml.spec.base import SpecError
from pulumi_batchml.spec.parse import PLATFORM_KEY, parse_platform
from pulumi_batchml.spec.platform import PlatformSpec
from pulumi_batchml.spec.stack_file import Stack

_VERSIONS = {
    "volcano": versions.VOLCANO,
    "yunikorn": versions.YUNIKORN,
    "kai": versions.KAI,
    "coscheduling": versions.COSCHEDULING,
    "trainer": versions.TRAINER,
    "training": versions.TRAINING_OPERATOR,
    "ray": versions.KUBERAY,
    "spark": versions.SPARK_OPERATOR,
}


@dataclass(frozen=True)
class Twin:
    """A stack of mode sandbox, with the same pools, queues, teams and guard."""

    stack: Stack
    notes: list[Note]


def twin_of(stack: Stack, kubernetes_version: str) -> Twin:
    """`kubernetes_version` is the minor version that the sandbox runs."""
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
    config["scheduler"] |= {"mode": "install", "queueGates": spec.scheduler.lifts_gates}
    config["guard"]["mode"] = None  # Whichever the sandbox's Kubernetes serves.
    config["devicePlugins"] = {"mode": "install"}
    for operator in config["operators"]:
        operator["mode"] = "install"
        if operator["name"] != "training":  # The sandbox brings the others' charts.
            operator.pop("source", None)
    for team in config["teams"].values():
        del team["jobs"]  # They are checked against the stack itself.

    bare = parse_platform(config | {"overrides": {}}, region)
    config["overrides"], on_overrides = _overrides(spec, bare, stack.folder)
    notes = [
        *_on_cluster(spec, kubernetes_version),
        *_on_controllers(spec),
        *_on_hardware(spec),
        *_on_teams(spec),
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
            kept[key] = _without_images(patch) if key.startswith("Release/") else patch
        if key.startswith("EC2NodeClass/"):
            notes.append(Note(subject, "fake machines have the sizes that the pool's keys give"))
        elif not _has(plan if key.startswith("NodeOverlay/") else deployed, key):
            notes.append(Note(subject, "left out, since the sandbox has no such thing"))
        elif kept[key] != patch:
            notes.append(Note(subject, "its images are left out, since none is pulled"))
    return kept, notes


def _has(plan: Plan, key: str) -> bool:
    try:
        apply_overrides(plan, {key: {}})
    except SpecError:
        return False
    return True


def _without_images(values: Any) -> Any:
    """The sandbox knows a controller by the name of its image."""
    if not isinstance(values, dict):
        return values
    return {k: _without_images(v) for k, v in values.items() if "image" not in str(k).lower()}


def _on_cluster(spec: PlatformSpec, served: str) -> Iterator[Note]:
    cluster = spec.cluster
    if cluster.mode == "create":
        yield Note("cluster.mode", "no VPC, EKS cluster or IAM role is made")
    elif cluster.mode == "existing":
        yield Note("cluster.mode", "an empty cluster stands in, without your other pools and pods")
    if cluster.kubernetes_version != served:
        text = f"the sandbox runs {served}, not {cluster.kubernetes_version}"
        yield Note("cluster.kubernetesVersion", text)
        if spec.chosen_guard.mode == "policies":
            yield Note("guard", "the webhook stands in for its policies, where none is served")
    if cluster.from_stack:
        yield Note("cluster.fromStack", f"{cluster.from_stack.name} is not read")


def _on_controllers(spec: PlatformSpec) -> Iterator[Note]:
    karpenter = spec.karpenter
    if karpenter.version not in (None, versions.KARPENTER):
        text = f"the sandbox runs {versions.KARPENTER}, not {karpenter.version}"
        yield Note("karpenter.version", text)
    if karpenter.feature_gates.keys() - {"nodeRepair"}:
        yield Note("karpenter.featureGates", "the sandbox's Karpenter has its default gates")
    modes = {spec.scheduler.name: spec.scheduler.mode} | {o.name: o.mode for o in spec.operators}
    for name in [name for name, mode in modes.items() if mode == "existing"]:
        yield Note(
            "scheduler" if name == spec.scheduler.name else "operators",
            f"{name} {_VERSIONS[name]} with the platform's settings stands in for yours, "
            "which batchml doctor checks",
        )
    for operator in spec.operators:
        if operator.source and operator.name != "training":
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
        if pool.reservation:
            yield Note(f"pools.{name}.reservation", "its nodes are on-demand, up to maxNodes")
        if pool.placement_group:
            yield Note(f"pools.{name}.placementGroup", "left out")


def _on_teams(spec: PlatformSpec) -> Iterator[Note]:
    if any(team.all_buckets or team.principals for team in spec.teams.values()):
        yield Note("teams", "IAM roles, access entries and buckets are left out")
    for name, team in spec.teams.items():
        if team.volumes:
            yield Note(f"teams.{name}.volumes", "their claims are bound, and never mounted")
