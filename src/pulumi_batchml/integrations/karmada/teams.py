"""A team's namespace on the control plane, its access and its description."""

from collections.abc import Sequence

from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest, manifest
from pulumi_batchml.core.kube.rbac import (
    READ_VERBS,
    WRITE_VERBS,
    binding,
    group_subjects,
    role,
    rules_for,
)
from pulumi_batchml.core.model import description, labels
from pulumi_batchml.core.model.description import FederatedDescription
from pulumi_batchml.integrations.karmada.members import carried

# Each member's own platform makes the namespace there. One of Karmada's would go with the member.
_NOT_PROPAGATED = {"namespace.karmada.io/skip-auto-propagation": "true"}
_SEEN = {"": ["events"], "events.k8s.io": ["events"], "work.karmada.io": ["resourcebindings"]}


def render_namespace(described: FederatedDescription) -> Manifest:
    """Its annotations tell admission which members are the team's."""
    members = ", ".join(described.members)
    annotations = {labels.MEMBERS: members, labels.STANDBYS: members * described.has_failover}
    own_labels = {labels.TEAM: described.team, **_NOT_PROPAGATED}
    return manifest("v1", "Namespace", described.team, labels=own_labels, annotations=annotations)


def render_access(team: str, groups: Sequence[str], kinds: Sequence[JobKind]) -> list[Manifest]:
    """No right to policies, with which a team could send its jobs anywhere."""
    rules = [*rules_for(carried(kinds), WRITE_VERBS), *rules_for(_SEEN, READ_VERBS)]
    name = "batchml-jobs"
    own = role(name, rules, team)
    return [own, binding(name, own, group_subjects(groups), team)]


def render_description(described: FederatedDescription) -> Manifest:
    name, data = description.FEDERATION_CONFIG_MAP, {description.DATA_KEY: described.to_json()}
    return manifest("v1", "ConfigMap", name, namespace=described.team, data=data)
