"""A team's namespace, access and description."""

from collections.abc import Iterable, Sequence

from pulumi_batchml.kube.objects import RBAC, Manifest, dig, manifest, reference
from pulumi_batchml.model import description, marks
from pulumi_batchml.model.description import Description
from pulumi_batchml.schedulers.scheduler import Scheduler
from pulumi_batchml.spec.shares import Share
from pulumi_batchml.spec.team import TeamSpec
from pulumi_batchml.workloads.kind import JobKind

_WRITE = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"]


def render_namespace(team: str, shares: Sequence[Share]) -> Manifest:
    """Its annotations tell admission which pools and queues are the team's."""
    annotations = {marks.QUEUES: ", ".join(share.queue for share in shares)}
    for share in shares:
        for name, (pool, _) in share.pools().items():
            annotations[marks.QUEUE_FOR_POOL + name] = share.queue
            annotations[marks.GPUS_OF_POOL + name] = str(pool.machines[0].gpus)
    labels = {marks.TEAM: team, marks.GUARDED: "true"}
    return manifest("v1", "Namespace", team, labels=labels, annotations=annotations)


def render_access(
    team: str, spec: TeamSpec, scheduler: Scheduler, kinds: Iterable[JobKind]
) -> list[Manifest]:
    groups = dict.fromkeys([f"batchml:{team}", *spec.groups])
    subjects = [{"apiGroup": RBAC, "kind": "Group", "name": group} for group in groups]
    rules = [{"apiGroups": [k.group], "resources": [k.plural], "verbs": _WRITE} for k in kinds]

    def binding(name: str, role_kind: str, role: str) -> Manifest:
        role_ref = {"apiGroup": RBAC, "kind": role_kind, "name": role}
        return manifest(
            f"{RBAC}/v1", "RoleBinding", name, namespace=team, roleRef=role_ref, subjects=subjects
        )

    rules += scheduler.member_rules()
    return [
        manifest("v1", "ServiceAccount", "batchml-jobs", namespace=team),
        manifest(f"{RBAC}/v1", "Role", "batchml-jobs", namespace=team, rules=rules),
        binding("batchml-jobs", "Role", "batchml-jobs"),
        binding("batchml-edit", "ClusterRole", "edit"),
    ]


def describe(
    team: str,
    shares: Sequence[Share],
    scheduler: str,
    operators: Sequence[str],
    objects: Iterable[Manifest],
) -> Description:
    """Picks the team's part out of the platform's objects."""
    wanted = {f"Namespace/{team}", *(f"Queue/{share.queue}" for share in shares)}
    for share in shares:
        wanted |= {f"{k}/{name}" for name in share.pools() for k in ("NodePool", "EC2NodeClass")}
    chosen = [
        _disks_only(obj) if obj["kind"] == "EC2NodeClass" else obj
        for obj in objects
        if reference(obj) in wanted or obj["kind"] == "PriorityClass"
    ]
    return Description(team, scheduler, list(operators), chosen)


def render_description(described: Description) -> Manifest:
    data = {description.DATA_KEY: described.to_json()}
    return manifest("v1", "ConfigMap", description.CONFIG_MAP, namespace=described.team, data=data)


def _disks_only(node_class: Manifest) -> Manifest:
    """The rest of a node class is the cluster's business, and user data may hold secrets."""
    volumes = [
        {
            "deviceName": mapping.get("deviceName"),
            "rootVolume": mapping.get("rootVolume"),
            "ebs": {"volumeSize": dig(mapping, "ebs", "volumeSize")},
        }
        for mapping in dig(node_class, "spec", "blockDeviceMappings") or ()
    ]
    spec = {
        "blockDeviceMappings": volumes,
        "instanceStorePolicy": dig(node_class, "spec", "instanceStorePolicy"),
    }
    name = node_class["metadata"]["name"]
    return manifest(node_class["apiVersion"], node_class["kind"], name, spec=spec)
