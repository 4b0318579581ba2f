"""What makes a job delete itself. On a member, Karmada would then make it again."""

from collections.abc import Iterator

from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig, discard
from pulumi_batchml.core.kube.shapes import check_shape

_TTLS: tuple[KeyPath, ...] = (
    ("spec", "runPolicy", "ttlSecondsAfterFinished"),
    ("spec", "ttlSecondsAfterFinished"),
    ("spec", "timeToLiveSeconds"),
)
RAY_STRATEGY = ("spec", "deletionStrategy")
_SHAPE = {"deletionStrategy": {"deletionRules": [{"condition": {"ttlSeconds": int}}]}}


def self_deletions(job: Manifest) -> Iterator[KeyPath]:
    if job["kind"] != "RayJob":  # Its TTL ends only its cluster.
        yield from (path for path in _TTLS if dig(job, *path) is not None)
        return
    rules = dig(job, *RAY_STRATEGY, "deletionRules")
    holders: list[KeyPath] = [("onSuccess",), ("onFailure",)]
    holders += [
        ("deletionRules", index) for index in range(len(rules) if isinstance(rules, list) else 0)
    ]
    paths = ((*RAY_STRATEGY, *holder, "policy") for holder in holders)
    yield from (path for path in paths if dig(job, *path) == "DeleteSelf")


def keep_when_finished(job: Manifest) -> None:
    """A RayJob still frees its nodes."""
    check_shape(job, ("spec",), _SHAPE)
    for *holder, key in list(self_deletions(job)):
        if key == "policy":
            dig(job, *holder)[key] = "DeleteCluster"
        else:
            discard(job, tuple(holder), str(key))
    if isinstance(rules := dig(job, *RAY_STRATEGY, "deletionRules"), list):
        # KubeRay refuses two rules of one policy for one status. The earlier would have acted.
        first: dict[tuple[str, ...], Manifest] = {}
        for rule in sorted(rules, key=lambda rule: dig(rule, "condition", "ttlSeconds") or 0):
            statuses = (dig(rule, "condition", s) for s in ("jobStatus", "jobDeploymentStatus"))
            first.setdefault(tuple(map(str, (dig(rule, "policy"), *statuses))), rule)
        rules[:] = [rule for rule in rules if any(rule is kept for kept in first.values())]
