"""What Karpenter's status of an EC2NodeClass means, in the keys that the user wrote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pulumi_batchml.core.kube.objects import Manifest, dig, name_of
from pulumi_batchml.spec.pool import PoolSpec

_LOG = "kubectl logs -n kube-system -l app.kubernetes.io/name=karpenter"
_RESERVATIONS_READY = "CapacityReservationsReady"


@dataclass(frozen=True)
class Keys:
    """Where each setting of a pool's nodes is written."""

    ami: str
    subnets: str
    security_groups: str
    node_role: str
    placement_group: str
    reservations: str

    @classmethod
    def of_platform(cls, name: str, pool: PoolSpec) -> "Keys":
        own = f"pools.{name}."
        return cls(
            f"{own}ami" if pool.ami else "ami",
            "cluster.subnets",
            "cluster.securityGroups",
            "karpenter.nodeRole",
            f"{own}placementGroup",
            own + pool.reservations_key,
        )

    @classmethod
    def of_lone_pool(cls, pool: PoolSpec) -> "Keys":
        names = ("ami", "subnets", "security_groups", "node_role", "placement_group")
        return cls(*names, pool.reservations_key)


@dataclass(frozen=True)
class Verdict:
    """Each text has a cause and a fix. A class that is not ready may yet become so."""

    is_ready: bool
    errors: Sequence[str] = ()
    warnings: Sequence[str] = ()


def judge(node_class: Manifest, pool: PoolSpec, keys: Keys) -> Verdict:
    conditions = {one["type"]: one for one in dig(node_class, "status", "conditions") or ()}

    def is_current(condition: Manifest) -> bool:
        generation = node_class["metadata"]["generation"]
        return bool(condition.get("observedGeneration", generation) == generation)

    def text(cause: str, fix: str) -> str:
        return f"EC2NodeClass {name_of(node_class)}: {cause}\n  fix: {fix}"

    if (ready := conditions.pop("Ready", None)) is None or not is_current(ready):
        cause = "Karpenter has not looked at it, so it is probably not running"
        return Verdict(False, [text(cause, f"see that its pods run, and read `{_LOG}`")])
    if ready["status"] != "True":
        # After an error from AWS, a condition stays as the generation before left it.
        unmet = [
            one if is_current(one) else {"type": one["type"]}
            for one in conditions.values()
            if one["status"] != "True" or not is_current(one)
        ]
        causes = [one for one in unmet if one.get("reason") != "DependenciesNotReady"] or [ready]
        return Verdict(False, [text(*_explained(one, node_class["spec"], keys)) for one in causes])

    errors: list[str] = []
    warnings: list[str] = []
    types = {one.id: one.type for one in pool.all_reservations}
    zones = {one.id: pool.zone_of(one) for one in pool.all_reservations}
    for absent in absent_reservations(node_class):
        if _RESERVATIONS_READY not in conditions:
            cause = f"Karpenter ignores reservations, so {absent} would go unused"
            errors.append(text(cause, "turn on its feature gate reservedCapacity"))
        elif absent not in types:  # From an override, which does not say whether it is a block.
            cause = f"Karpenter finds no active reservation {absent}"
            warnings.append(text(cause, "unless it is yet to begin, correct the override"))
        elif types[absent] == "capacity-block":
            cause = f"Capacity Block {absent} has not begun, has ended or does not exist"
            fix = f"unless it is yet to begin, correct or remove it in {keys.reservations}"
            warnings.append(text(cause, fix))
        else:
            cause = f"Karpenter finds no active reservation {absent} in this account and region"
            if "on-demand" in pool.bought_as:
                cause += ", and would buy on-demand nodes instead"
            errors.append(text(cause, f"correct or remove it in {keys.reservations}"))
    for found in dig(node_class, "status", "capacityReservations") or ():
        kind, zone = found["instanceType"], found["availabilityZone"]
        is_elsewhere = zones.get(found["id"], zone) != zone
        if is_elsewhere or (found["id"] in types and kind not in (m.name for m in pool.machines)):
            cause = f"reservation {found['id']} is for {kind} in {zone}, which the pool cannot use"
            fix = f"correct {keys.reservations}, or the pool's zone and instance types"
            errors.append(text(cause, fix))
    return Verdict(True, errors, warnings)


def named_reservations(node_class: Manifest | None) -> list[str]:
    terms = dig(node_class, "spec", "capacityReservationSelectorTerms") or ()
    return [term["id"] for term in terms if dig(term, "id")]


def absent_reservations(node_class: Manifest | None) -> list[str]:
    """They leave the class Ready."""
    found = {one["id"] for one in dig(node_class, "status", "capacityReservations") or ()}
    return [one for one in named_reservations(node_class) if one not in found]


def _explained(condition: Manifest, spec: Manifest, keys: Keys) -> tuple[str, str]:
    """The cause and the fix."""
    match condition["type"]:
        case "AMIsReady":
            cause = f"Karpenter finds no image {_selected(spec, 'amiSelectorTerms')}"
            fix = f"set {keys.ami} to a release of amazon-eks-ami for this Kubernetes version"
        case "SubnetsReady":
            cause = f"Karpenter finds no subnet {_selected(spec, 'subnetSelectorTerms')}"
            fix = f"tag the nodes' subnets, or list their ids in {keys.subnets}"
        case "SecurityGroupsReady":
            groups = _selected(spec, "securityGroupSelectorTerms")
            cause = f"Karpenter finds no security group {groups}"
            fix = f"tag the nodes' group, or list its id in {keys.security_groups}"
        case "InstanceProfileReady":
            cause = f"Karpenter cannot make an instance profile for the role {spec.get('role')}"
            fix = f"name a role that exists, and that Karpenter may pass, in {keys.node_role}"
        case "PlacementGroupReady":
            group = _term(spec.get("placementGroupSelector") or {})
            cause = f"Karpenter finds no placement group {group}"
            fix = f"name one that exists in {keys.placement_group}"
        case "CapacityReservationsReady":
            cause = "Karpenter cannot look up its reservations"
            fix = f"allow it ec2:DescribeCapacityReservations, or correct {keys.reservations}"
        case "ValidationSucceeded":
            cause = "Karpenter's trial launch failed"
            fix = "mend what it names, in Karpenter's IAM policy or the organisation's policies"
        case other:
            cause, fix = f"its condition {other} is not True", "read Karpenter's log"
    if condition.get("status") == "False":
        return f"{cause} ({condition.get('message') or condition.get('reason')})", fix
    return cause, f"{fix}. AWS's own error is in `{_LOG}`"


def _selected(spec: Manifest, key: str) -> str:
    return " or ".join(map(_term, spec.get(key) or ()))


def _term(term: Mapping[str, object]) -> str:
    if isinstance(tags := term.get("tags"), Mapping):
        return "tagged " + ", ".join(f"{key}={value}" for key, value in tags.items())
    return " ".join(map(str, term.values()))
