"""Following the nodes of the platform's pools, and adding and removing some."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, label, manifest, name_of
from pulumi_batchml.core.kube.placement import INSTANCE_TYPE, ZONE
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.rehearsal.report import NodeResult, Span, counted
from pulumi_batchml.rehearsal.timeline import Story
from pulumi_batchml.sandbox.aws.account import LocalAccount
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.sandbox.waiting import becomes_true

KARPENTER = "karpenter.sh/v1"

_PATIENCE_SECONDS = 120


class Fleet:
    """A node counts from its launch, since that is when EC2 starts to charge for it."""

    def __init__(
        self, cluster: Observer, story: Story, account: LocalAccount | None = None
    ) -> None:
        self._cluster, self._story, self._account = cluster, story, account
        self._found = set(self._claims())
        """They were there before, and stay."""
        self._warm = set(self._found)
        self._results: dict[str, NodeResult] = {}
        self._present: set[str] = set()
        self._looked = -1.0
        self._most_joined = 0
        self._news = Counter[tuple[str, str]]()
        """Nodes by pool and by what they did, until that is told."""

    @property
    def results(self) -> list[NodeResult]:
        return list(self._results.values())

    def joined(self, pool: str | None = None) -> int:
        present = (self._results[name] for name in self._present)
        return sum(node.joined is not None and pool in (None, node.pool) for node in present)

    def warm(self, counts: Mapping[str, int]) -> None:
        """Launches idle nodes, as an earlier job leaves them, and waits for them."""
        api, made = self._cluster.api, []
        for pool, count in counts.items():
            made += [name_of(api.create(_claim_for(node_pool(api, pool)))) for _ in range(count)]
        self._warm.update(made)
        until(lambda: all(_has_joined(self._claims().get(name)) for name in made), "warm nodes")

    def follow(self, occupants: Mapping[str, Collection[str]]) -> None:
        """`occupants` has the jobs on each node, by the Node's name."""
        now, claims = self._story.now, self._claims()
        news = self._news
        for name, claim in claims.items():
            if (node := self._results.get(name)) is None:
                node = NodeResult(name, label(claim, labels.POOL), name in self._warm, now, now)
                self._results[name] = node
                news[node.pool, "warm" if node.is_warm else "launched"] += 1
            if node.is_lost:  # The watch has yet to say so.
                continue
            node.until, node.instance_type = now, label(claim, INSTANCE_TYPE)
            jobs = occupants.get(dig(claim, "status", "nodeName"), ())
            if node.joined is None and (jobs or _has_joined(claim)):
                node.joined = now
                news[node.pool, "joined"] += not node.is_warm
            for job in jobs:
                self._extend_stay(node, job)
        for node in (self._results[name] for name in self._present - claims.keys()):
            news[node.pool, "removed"] += not node.is_lost
        self._present, self._looked = set(claims), now
        booting = {node.pool for name in claims if (node := self._results[name]).joined is None}
        for pool, verb in list(+news):
            if verb != "joined" or pool not in booting:
                self._story.tell(f"pool {pool}: {counted(news.pop((pool, verb)), 'node')} {verb}")
        # Nodes that come and go for ever are no progress.
        if self.joined() > self._most_joined:
            self._most_joined = self.joined()
            self._story.progress()

    def lose(self, node_name: str) -> NodeResult:
        """As when an instance dies: with no drain."""
        api = self._cluster.api
        claim = next(
            claim
            for claim in api.list(KARPENTER, "NodeClaim")
            if dig(claim, "status", "nodeName") == node_name
        )
        self._kill(claim)
        self._results[name_of(claim)].is_lost = True
        return self._results[name_of(claim)]

    def clear(self) -> None:
        """Removes all nodes but those that were there before."""
        api = self._cluster.api

        def is_clear() -> bool:
            claims = [
                claim
                for claim in api.list(KARPENTER, "NodeClaim")
                if label(claim, labels.POOL) and name_of(claim) not in self._found
            ]
            # One that still boots would bring its node after it has gone.
            for claim in filter(_has_joined, claims):
                self._kill(claim)
            return not claims and self._claims().keys() <= self._found

        until(is_clear, "the nodes to go")

    def _kill(self, claim: Manifest) -> None:
        api, status = self._cluster.api, claim["status"]
        vanish(api, manifest("v1", "Node", status["nodeName"]))
        if self._account is None:
            vanish(api, claim)
            return
        # Karpenter must see the instance gone, or it would not count its reservation as free.
        self._account.control("end", names=[status["providerID"].rpartition("/")[2]], at_once=True)
        api.delete(claim)

    def _claims(self) -> dict[str, Manifest]:
        """Without those that EC2 has refused, or has yet to answer."""
        ours = (claim for claim in self._cluster.claims.all() if label(claim, labels.POOL))
        return {name_of(claim): claim for claim in ours if dig(claim, "status", "providerID")}

    def _extend_stay(self, node: NodeResult, job: str) -> None:
        now = self._story.now
        for stay in node.stays:
            if stay.name == job and stay.end == self._looked:
                stay.end = now
                return
        node.stays.append(Span(job, now, now))


def node_pool(api: KubeApi, name: str) -> Manifest:
    if (pool := api.get(KARPENTER, "NodePool", name)) is None:
        raise BatchmlError(f"the sandbox has no pool {name}\n  fix: deploy this stack to it")
    return pool


def vanish(api: KubeApi, obj: Manifest) -> None:
    """Deletes it without waiting for its finalizers."""
    api.delete(obj)
    with suppress(ApiError):
        api.patch(obj, {"metadata": {"finalizers": None}})


def until(condition: Callable[[], bool], what: str) -> None:
    if not becomes_true(condition, _PATIENCE_SECONDS, every=0.2):
        raise BatchmlError(f"the sandbox waited {_PATIENCE_SECONDS} s in vain for {what}")


def _has_joined(claim: Manifest | None) -> bool:
    conditions = dig(claim, "status", "conditions") or ()
    return any((c["type"], c["status"]) == ("Registered", "True") for c in conditions)


def _claim_for(pool: Manifest) -> Manifest:
    template = pool["spec"]["template"]
    requirements = [
        # Jobs that must last take no spot node, and the others take any.
        one | {"values": [value for value in one["values"] if value != "spot"]}
        if "on-demand" in one.get("values", ())
        else one
        for one in template["spec"]["requirements"]
    ]
    if zones := annotation(pool, labels.ZONES):  # They are of use to a gang only together.
        own = label(pool, ZONE) or zones.partition(",")[0]
        requirements.append({"key": ZONE, "operator": "In", "values": [own]})
    node_class = template["spec"]["nodeClassRef"]
    own_labels = template["metadata"]["labels"] | {
        labels.NODE_POOL: name_of(pool),
        f"{node_class['group']}/{node_class['kind'].lower()}": node_class["name"],
    }
    spec = template["spec"] | {"requirements": requirements}
    claim = manifest(KARPENTER, "NodeClaim", None, labels=own_labels, spec=spec)
    claim["metadata"]["generateName"] = f"{name_of(pool)}-"
    return claim
