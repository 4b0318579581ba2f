"""Policies that put each gang whole on the member that its label names.

Karmada cannot see what Karpenter could launch, so `prepare` chooses. A policy never changes its
members, since that would move the jobs that already run.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations

from pulumi_batchml.core.cel import Check, job_targets, policy
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest, manifest
from pulumi_batchml.core.model import labels


def render_policies(
    team: str, members: Sequence[str], kinds: Sequence[JobKind], failover_seconds: int | None
) -> Iterator[Manifest]:
    """One for each member, and with failover one for each member and standby."""
    for member in members:
        yield _policy(team, [member], kinds)
    if failover_seconds:
        failover = {
            "application": {
                "decisionConditions": {"tolerationSeconds": failover_seconds},
                # The other modes start the new copy beside the old one.
                "purgeMode": "Directly",
            }
        }
        for pair in permutations(members, 2):
            yield _policy(team, pair, kinds, failover)


def render_admission(kinds: Sequence[JobKind]) -> list[Manifest]:
    """For the control plane."""

    def label(obj: str, key: str) -> str:
        return f"{obj}.metadata.?labels[?'{key}'].orValue('')"

    def listed(key: str) -> str:
        return f"namespaceObject.metadata.?annotations[?'{key}'].orValue('').split(', ')"

    keys = (labels.MEMBER, labels.STANDBY)
    unchanged = " && ".join(f"{label('object', k)} == {label('oldObject', k)}" for k in keys)
    variables = {
        "member": label("object", labels.MEMBER),
        "standby": label("object", labels.STANDBY),
        "members": listed(labels.MEMBERS),
        "standbys": listed(labels.STANDBYS),
    }
    again = "Pass the job through batchml prepare --team {request.namespace}"
    checks = [
        Check(
            "oldObject == null",
            f"The labels {labels.MEMBER} and {labels.STANDBY} cannot change, since the job would "
            "start elsewhere while it still runs. Delete it, and submit it again",
        ),
        Check("variables.member != ''", f"No member is chosen for this job. {again}"),
        Check(
            "variables.member in variables.members",
            "Team {request.namespace} may use {variables.members.join(', ')}, and not "
            f"{{variables.member}}. {again}, with --member",
        ),
        Check(
            f"!object.metadata.?labels[?'{labels.STANDBY}'].hasValue() || variables.standby != '' "
            "&& variables.standby != variables.member && variables.standby in variables.standbys",
            f"This job cannot have '{{variables.standby}}' as its standby. {again}",
        ),
    ]
    placed = policy(
        "placement",
        job_targets(kinds),
        in_teams=True,
        variables=variables,
        checks=checks,
        when=f"oldObject == null || !({unchanged})",
    )
    return [*placed, *_one_copy()]


def _policy(
    team: str, members: Sequence[str], kinds: Sequence[JobKind], failover: Manifest | None = None
) -> Manifest:
    selector: Manifest = {
        "matchLabels": dict(zip((labels.MEMBER, labels.STANDBY), members, strict=False))
    }
    if len(members) == 1:
        selector["matchExpressions"] = [{"key": labels.STANDBY, "operator": "DoesNotExist"}]
    spec = {
        "resourceSelectors": [
            {
                "apiVersion": kind.api_version,
                "kind": kind.kind,
                "namespace": team,
                "labelSelector": selector,
            }
            for kind in kinds
        ],
        "propagateDeps": True,
        "placement": {
            "clusterAffinities": [{"affinityName": m, "clusterNames": [m]} for m in members],
            "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}],
            # The other type wants the nodes to exist.
            "replicaScheduling": {"replicaSchedulingType": "Duplicated"},
        },
        "failover": failover,
    }
    name = f"batchml.{team}.{'.'.join(members)}"  # No team or member has a dot in its name.
    return manifest(
        "policy.karmada.io/v1alpha1", "PropagationPolicy", name, namespace=team, spec=spec
    )


def _one_copy() -> list[Manifest]:
    """Karmada holds the new copy back only while it has an eviction task for the old one. It drops
    that after ten minutes, even if the old member has never answered, and makes none for a member
    that is removed."""
    evictions = "dyn({}).spec.?gracefulEvictionTasks.orValue([])"
    kept = f"{evictions.format('object')}.exists(n, n.fromCluster == t.fromCluster)"
    arrived = (
        "dyn(object).?status.?aggregatedStatus.orValue([])"
        ".exists(s, s.clusterName != t.fromCluster && s.?applied.orValue(false))"
    )
    members = "dyn({}).spec.?clusters.orValue([])"
    checks = [
        Check(
            f"{evictions.format('oldObject')}"
            f".all(t, t.?purgeMode.orValue('') != 'Directly' || {kept} || {arrived})",
            "The job may still run on the member that it is leaving",
        ),
        Check(
            f"{members.format('oldObject')}"
            f".all(c, {members.format('object')}.exists(n, n.name == c.name) || "
            f"{evictions.format('object')}.exists(t, t.fromCluster == c.name))",
            "The job may have run on its member, so it does not move to its standby",
        ),
    ]
    return policy(
        "one-copy",
        {"work.karmada.io": ["resourcebindings"]},
        in_teams=True,
        variables={},
        checks=checks,
        operations=("UPDATE",),
        when=f"has(dyn(oldObject).spec.failover) || size({evictions.format('oldObject')}) > 0",
    )
