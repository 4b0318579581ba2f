"""A team's namespace on the control plane, its access and its description."""

from collections.abc import Sequence

from pulumi_batchml.federation.members import DEPENDENCIES
from pulumi_batchml.guard.cel import job_targets
from pulumi_batchml.kube.objects import RBAC, WRITE_VERBS, Manifest, manifest
from pulumi_batchml.model import description, marks
from pulumi_batchml.model.description import FederatedDescription
from pulumi_batchml.workloads.kind import JobKind

# Each member's own platform makes the namespace there. One of Karmada's would go with the member.
_NOT_PROPAGATED = {"namespace.karmada.io/skip-auto-propagation": "true"}
_SEEN = {"": ["events"], "events.k8s.io": ["events"], "work.karmada.io": ["resourcebindings"]}


def render_namespace(described: FederatedDescription) -> Manifest:
    """Its annotations tell admission which members are the team's."""
    members = ", ".join(described.members)
    annotations = {marks.MEMBERS: members, marks.STANDBYS: members * described.has_failover}
    labels = {marks.TEAM: described.team, **_NOT_PROPAGATED}
    return manifest("v1", "Namespace", described.team, labels=labels, annotations=annotations)


def render_access(team: str, groups: Sequence[str], kinds: Sequence[JobKind]) -> list[Manifest]:
    """No right to policies, with which a team could send its jobs anywhere."""
    rights = [({"": DEPENDENCIES, **job_targets(kinds)}, WRITE_VERBS), (_SEEN, WRITE_VERBS[:3])]
    rules = [
        {"apiGroups": [group], "resources": resources, "verbs": verbs}
        for targets, verbs in rights
        for group, resources in targets.items()
    ]
    name = "batchml-jobs"
    binding: Manifest = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
        "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": g} for g in dict.fromkeys(groups)],
    }
    return [
        manifest(f"{RBAC}/v1", "Role", name, namespace=team, rules=rules),
        manifest(f"{RBAC}/v1", "RoleBinding", name, namespace=team, **binding),
    ]


def render_description(described: FederatedDescription) -> Manifest:
    name, data = description.FEDERATION_CONFIG_MAP, {description.DATA_KEY: described.to_json()}
    return manifest("v1", "ConfigMap", name, namespace=described.team, data=data)
