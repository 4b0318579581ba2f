"""The controllers that the cluster runs, against those that the stack expects or would install."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.commands.doctor.result import Result, ok, problem, unchecked, warning
from pulumi_batchml.commands.doctor.target import Patient
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, name_of, reference
from pulumi_batchml.core.kube.version import version_tuple
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.plan import FORCED
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.integrations.kinds.ray.read import RAY
from pulumi_batchml.integrations.kinds.spark.read import SPARK
from pulumi_batchml.integrations.kinds.trainer.read import TRAINER
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_GATES_FEATURE
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO
from pulumi_batchml.integrations.schedulers.yunikorn.config import (
    FILE,
    YuniKornQueue,
    parse_yunikorn_config,
)
from pulumi_batchml.integrations.schedulers.yunikorn.read import YUNIKORN
from pulumi_batchml.integrations.schedulers.yunikorn.setup import YuniKornSetup
from pulumi_batchml.spec.controllers import NAMESPACES, SchedulerSpec
from pulumi_batchml.spec.karpenter import KarpenterSpec

_CRDS = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")
_VOLCANO_CRD = "queues.scheduling.volcano.sh"
_OPERATOR_CRDS = {
    "training": "pytorchjobs.kubeflow.org",
    "trainer": "trainjobs.trainer.kubeflow.org",
    "ray": "rayclusters.ray.io",
    "spark": "sparkapplications.sparkoperator.k8s.io",
}
_NAMED_KINDS = ("Namespace", "NodePool", "EC2NodeClass", "NodeOverlay", "PriorityClass", "Queue")


def karpenter(patient: Patient) -> Iterator[Result]:
    spec, found = patient.spec.autoscaler, patient.running.karpenter
    if spec.mode == "install":
        yield _room_for_karpenter(patient, found)
    elif found is None:
        detail = "the stack expects a Karpenter, and the cluster runs none"
        yield problem(detail, "set karpenter.mode to install; EKS Auto Mode's is not supported")
    else:
        yield _version(spec, found)
        yield from _gates(patient, spec, found)


def _room_for_karpenter(patient: Patient, found: Controller | None) -> Result:
    (ours,) = (chart for chart in patient.plan.charts() if chart.release == "karpenter")
    queue = dig(ours.values, "settings", "interruptionQueue")
    if found and str(found.env.get("INTERRUPTION_QUEUE")) == queue:
        return ok("Karpenter is this stack's")
    crd = _crd(patient, "nodepools.karpenter.sh")
    if found or (crd and annotation(crd, "meta.helm.sh/release-name") != "karpenter-crd"):
        detail = "the stack would install Karpenter, and the cluster has one or its CRDs"
        return problem(detail, "set karpenter.mode to existing, with its version and nodeRole")
    return ok("no other Karpenter is in the way")


def _version(spec: KarpenterSpec, found: Controller) -> Result:
    if found.version is None:
        return unchecked("Karpenter's image has no version in its tag", "compare it by hand")
    runs, stated = ".".join(map(str, found.version)), version_tuple(spec.version or "0")
    if found.version == stated:
        return ok(f"Karpenter {runs}")
    # An older one may lack fields that the pools use.
    report = problem if found.version[:2] < stated[:2] else warning
    detail = f"the cluster runs Karpenter {runs}, and the stack says {spec.version}"
    return report(detail, f'set karpenter.version to "{runs}"')


def _gates(patient: Patient, spec: KarpenterSpec, found: Controller) -> Iterator[Result]:
    pools = patient.spec.pools.values()
    expected = dict(spec.feature_gates)
    if any(pool.all_reservations for pool in pools):
        expected["reservedCapacity"] = True
    for gate, is_expected in expected.items():
        default = gate == "reservedCapacity" and (found.version or (2,)) >= (1, 6)
        is_on = found.gate(gate[0].upper() + gate[1:], default)
        detail = f"Karpenter's gate {gate} is {'on' if is_on else 'off'}"
        if is_on == is_expected:
            yield ok(detail)
        else:
            fix = (
                f"set settings.featureGates.{gate} in its chart, or correct karpenter.featureGates"
            )
            yield (warning if is_on else problem)(f"{detail}, unlike the stack's", fix)
    if "nodeOverlay" not in expected and any(pool.efa for pool in pools):
        detail = "the stack does not state the gate nodeOverlay, so jobs cannot ask for hugepages"
        yield warning(detail, "turn it on, and state it in karpenter.featureGates; or state false")


def scheduler(patient: Patient) -> Iterator[Result]:
    spec, setups = patient.spec.scheduler, patient.running.setups
    family = SCHEDULERS[spec.name].family
    found = setups[family].controller
    is_volcano = family is VOLCANO
    if spec.mode == "existing" and found is None:
        detail = f"the stack expects {family}, and the cluster runs none"
        yield problem(detail, "set scheduler.mode to install")
    elif found and spec.mode == "existing":
        if family is YUNIKORN:
            yield _yunikorn_queues(patient)
        else:
            yield _volcano_gates(spec, found) if is_volcano else ok(f"{family} runs")
    elif (found or (is_volcano and _crd(patient, _VOLCANO_CRD))) and not _owns(patient, spec.name):
        what = "one or its CRDs" if is_volcano else "one"
        detail = f"the stack would install {family}, and the cluster has {what}"
        yield problem(
            detail, f"write scheduler: {{name: {spec.name}, mode: existing}}, or remove those"
        )
    else:
        yield ok(f"no other {family} is in the way")
    if setups.of(YuniKornSetup).admission and family is not YUNIKORN:
        detail = "YuniKorn's admission controller runs, and by default takes over every pod"
        yield warning(detail, "list the teams' namespaces in its bypassNamespaces")
    for other in [s.family for s in setups if s.controller and s.family is not family]:
        yield warning(f"{other} also schedules here, and shares no quota", "keep it to other nodes")


def _volcano_gates(spec: SchedulerSpec, found: Controller) -> Result:
    if spec.lifts_gates and not found.gate(VOLCANO_GATES_FEATURE, False):
        detail = f"Volcano lacks the gate {VOLCANO_GATES_FEATURE}, so pods would stay gated"
        return problem(detail, "turn it on, or remove scheduler.queueGates")
    return ok("Volcano runs")


def _yunikorn_queues(patient: Patient) -> Result:
    """Its file of queues is someone else's, who must copy ours into it."""
    home = patient.running.setups.of(YuniKornSetup).controller
    maps = [
        patient.api.get(
            "v1", "ConfigMap", f"yunikorn-{name}", home.entry.namespace if home else None
        )
        for name in ("configs", "defaults")
    ]
    text = next(filter(None, (dig(one, "data", FILE) for one in maps)), None)
    theirs = parse_yunikorn_config(text).queues
    ours = Snapshot.of(patient.plan.objects()).setups.of(YuniKornSetup).config
    for name, queue in ours.queues.items() if ours else ():
        found = theirs.get(name)
        if queue.pool and not (found and _bounds(found) == _bounds(queue)):
            detail = (
                f"YuniKorn's queue {name} is {'not as the stack has it' if found else 'missing'}"
            )
            return problem(detail, "copy it from the ConfigMap yunikorn-configs in batchml render")
    return ok("YuniKorn runs, with the stack's queues")


def _bounds(queue: YuniKornQueue) -> object:
    policies = (
        queue.properties.get(key) for key in ("application.sort.policy", "preemption.policy")
    )
    return queue.ceiling, queue.max_applications, queue.admits_anyone, *policies


def operators(patient: Patient) -> Iterator[Result]:
    for operator in patient.spec.operators:
        crd = _crd(patient, _OPERATOR_CRDS[operator.name])
        if operator.mode == "existing" and crd is None:
            detail = (
                f"the stack expects the {operator.name} operator, and the cluster lacks its CRDs"
            )
            yield problem(detail, "remove its mode: existing")
        elif operator.mode == "install" and crd and _is_anothers(patient, operator.name, crd):
            detail = f"the stack would install the {operator.name} operator over {name_of(crd)}"
            yield problem(detail, f"write {{name: {operator.name}, mode: existing}} in operators")
        else:
            yield ok(f"the {operator.name} operator's CRDs are as the stack expects")


def _is_anothers(patient: Patient, operator: str, crd: Manifest) -> bool:
    if operator == "training":
        return not _is_ours(crd)
    # Helm leaves no mark on a chart's CRDs, and never removes them.
    runs = patient.running.around.operator({"ray": RAY, "spark": SPARK}.get(operator, TRAINER))
    return runs is not None and not _owns(patient, operator)


def _owns(patient: Patient, controller: str) -> bool:
    namespaces = patient.objects("v1", "Namespace")
    return any(name_of(one) == NAMESPACES[controller] and _is_ours(one) for one in namespaces)


def names(patient: Patient) -> Iterator[Result]:
    """The platform adopts nothing, and a preview does not show that."""
    taken = [
        reference(obj)
        for obj in patient.plan.objects()
        if obj["kind"] in _NAMED_KINDS
        for found in patient.objects(obj["apiVersion"], obj["kind"])
        if name_of(found) == name_of(obj) and not _is_ours(found)
    ]
    if taken:
        detail = f"the cluster has {', '.join(taken)} already, so pulumi up would fail"
        yield problem(detail, "rename the team, pool or priority, or delete what is unused")
    else:
        yield ok("no object has a name that the platform needs")


def _crd(patient: Patient, name: str) -> Manifest | None:
    return patient.api.get(*_CRDS, name)


def _is_ours(obj: Manifest) -> bool:
    return annotation(obj, FORCED) is not None
