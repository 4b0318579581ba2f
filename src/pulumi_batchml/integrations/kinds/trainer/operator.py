"""Trainer v2: JobSet, the controller, and the runtimes that make each TrainJob a gang."""

from collections.abc import Iterable

from pulumi_batchml.core.jobs.throughput import BURST, QPS, THREADS
from pulumi_batchml.core.kube.objects import (
    ADMISSION_V1,
    MAX_NAME_LENGTH,
    Manifest,
    manifest,
    without_none,
)
from pulumi_batchml.core.kube.rbac import READ_VERBS, binding, role, rules_for
from pulumi_batchml.core.model.images import ChartImage, image_at, split_image_at
from pulumi_batchml.core.model.plan import HAS_CERTIFICATE, PATCHES, Chart, Stages, Wait
from pulumi_batchml.core.schedulers.scheduler import Scheduler
from pulumi_batchml.integrations.kinds.jobset.release import JOBSET_RELEASE
from pulumi_batchml.integrations.kinds.trainer.read import TRAINER
from pulumi_batchml.integrations.kinds.trainer.release import MPI_REPOSITORY, TRAINER_RELEASE
from pulumi_batchml.integrations.kinds.trainer.runtimes import MPI, TORCH, Runtime
from pulumi_batchml.plan.render.operators import Operator, Site
from pulumi_batchml.spec.base import SpecError
from pulumi_batchml.spec.controllers import OperatorSpec


class Trainer(Operator):
    release = TRAINER_RELEASE
    pod_label = "jobset.sigs.k8s.io/jobset-name"
    template_kinds = ("ClusterTrainingRuntime",)
    made_kinds = (("jobset.x-k8s.io/v1alpha2", "JobSet"),)

    def install(self, spec: OperatorSpec, site: Site) -> Stages:
        return _controllers(spec, site.placement)

    def templates(
        self,
        spec: OperatorSpec,
        scheduler: Scheduler,
        priorities: Iterable[str],
        has_gate: bool = False,
    ) -> tuple[Manifest, ...]:
        return tuple(render_runtimes(spec, scheduler, priorities, has_gate))

    def member_rules(self) -> list[Manifest]:
        return rules_for({"jobset.x-k8s.io": ["jobsets"]}, READ_VERBS)  # Their pods' owners.


def _controllers(spec: OperatorSpec, placement: Manifest) -> Stages:
    placed = dict(placement)
    priority_class = placed.pop("priorityClassName")  # Neither chart has a value for it.
    version, of_jobset = (
        spec.version or TRAINER_RELEASE.version,
        spec.jobset_version or JOBSET_RELEASE.version,
    )
    jobset = _chart(
        spec,
        ("oci://registry.k8s.io/jobset/charts", "jobset", of_jobset),
        JOBSET_RELEASE.namespace,
        {"controller": placed},
        image_at("image", "registry.k8s.io/jobset/jobset", f"v{of_jobset}"),
    )
    manager = placed | {
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
        "config": {
            "controller": {"groupKindConcurrency": {"trainJob": THREADS}},
            "clientConnection": {"qps": QPS, "burst": BURST},
        },
    }
    trainer = _chart(
        spec,
        ("oci://ghcr.io/kubeflow/charts", "kubeflow-trainer", version),
        TRAINER_RELEASE.namespace,
        {"jobset": {"install": False}, "manager": manager},
        split_image_at(
            "image", "ghcr.io/kubeflow/trainer/trainer-controller-manager", f"v{version}"
        ),
    )
    kind = "ValidatingWebhookConfiguration"
    return (
        tuple(manifest("v1", "Namespace", chart.namespace) for chart in (jobset, trainer)),
        (jobset, *_priority_rights(trainer)),
        (_with_class(jobset, "controller", priority_class),),
        (trainer,),  # It exits without JobSet's kind.
        (_with_class(trainer, "controller-manager", priority_class),),
        (Wait(ADMISSION_V1, kind, "validator.trainer.kubeflow.org", HAS_CERTIFICATE),),
    )


def _with_class(chart: Chart, part: str, priority_class: str) -> Manifest:
    """A patch to the chart's Deployment. Helm's upgrades keep a field that no chart has set."""
    return manifest(
        "apps/v1",
        "Deployment",
        f"{chart.release}-{part}",
        namespace=chart.namespace,
        annotations={PATCHES: "batchml"},
        spec={"template": {"spec": {"priorityClassName": priority_class}}},
    )


def _priority_rights(trainer: Chart) -> tuple[Manifest, Manifest]:
    """Its webhook looks up a runtime's priority class, and its chart does not let it."""
    name = "batchml-trainer-priorities"
    reading = role(name, rules_for({"scheduling.k8s.io": ["priorityclasses"]}, READ_VERBS))
    account = f"{trainer.release}-controller-manager"
    subject = {"kind": "ServiceAccount", "name": account, "namespace": trainer.namespace}
    return reading, binding(name, reading, [subject])


def render_runtimes(
    spec: OperatorSpec, scheduler: Scheduler, priorities: Iterable[str], has_gate: bool = False
) -> Iterable[Manifest]:
    mpi_image = spec.mpi_image or f"{MPI_REPOSITORY}:v{spec.version or TRAINER_RELEASE.version}"
    paired = scheduler.family.pairing(TRAINER)
    group_policy = {paired.known_as: dict(paired.settings)} if paired.known_as else None
    for priority in (None, *priorities):
        for runtime in (Runtime(TORCH, priority), Runtime(MPI, priority)):
            if (excess := len(runtime.name) - MAX_NAME_LENGTH) > 0:
                cause = f"its runtime's name, {runtime.name}, is too long for Trainer"
                raise SpecError(cause, f"shorten it by {excess}", "priorities", str(priority))
            yield runtime.render(scheduler.pod_name, group_policy, mpi_image, has_gate)


def _chart(
    spec: OperatorSpec,
    origin: tuple[str, str, str],
    namespace: str,
    values: Manifest,
    image: ChartImage,
) -> Chart:
    registry, name, version = origin
    source = (spec.source or registry).rstrip("/")
    is_indexed = source.startswith(("https://", "http://"))
    chart, repository = (name, source) if is_indexed else (f"{source}/{name}", None)
    return Chart(
        name,
        namespace,
        chart,
        repository,
        version,
        without_none(values),
        templates_crds=name != "jobset",
        images=(image,),
        has_own_source=bool(spec.source),
    )


PROVIDES = (Trainer(),)
