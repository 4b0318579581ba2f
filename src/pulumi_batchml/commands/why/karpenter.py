"""Why the nodes that a gang asks for are not there."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

from pulumi_batchml.commands.why import karpenter_events as words
from pulumi_batchml.commands.why import status
from pulumi_batchml.commands.why.answer import Answer, Cause, counted
from pulumi_batchml.commands.why.broken_nodes import replace_command, unusable_nodes
from pulumi_batchml.commands.why.events import read_events
from pulumi_batchml.commands.why.job_state import JobState
from pulumi_batchml.commands.why.reader import NODE_POOL
from pulumi_batchml.commands.why.reservations import Reservations
from pulumi_batchml.core.kube.objects import Manifest, dig, label, name_of
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.kube.resources import describe, parse_resources
from pulumi_batchml.core.model import labels

# Karpenter tries again three minutes after EC2 has refused.
_SHORTAGE_SECONDS = 10 * 60
_INITIALISE_SECONDS = 10 * 60
_ACCOUNT_QUOTAS = ("VcpuLimitExceeded", "MaxSpotInstanceCountExceeded")
_TOO_SMALL = ("no instance type has enough resources", "had the required resources")
_MORE_CAPACITY = (
    "wait: Karpenter tries again every few minutes. If it lasts, have the pool given a "
    "reservation, another zone or more instance types"
)
_READ_LOG = "have an administrator correct what Karpenter reports; batchml doctor checks the rest"


def missing_nodes(state: JobState) -> Answer | None:
    asking = [
        p for p in state.unplaced if status.scheduling_reason(p) in ("Unschedulable", "Schedulable")
    ]
    demands = [
        _PoolDemand(state, pool, [pod for pod in asking if status.pool_of(pod) == pool])
        for pool in dict.fromkeys(map(status.pool_of, asking))
    ]
    # A fault in one of its pools outweighs progress in another.
    checks = (
        _PoolDemand.failed_launch,
        _PoolDemand.no_reservation,
        _PoolDemand.at_limit,
        _PoolDemand.reserved_ending,
        _PoolDemand.shortage,
        _PoolDemand.passed_over,
        _PoolDemand.starting,
        _PoolDemand.no_events,
    )
    answers = (demand.with_notes(check(demand)) for check in checks for demand in demands)
    return next(filter(None, answers), None)


class _PoolDemand:
    """The pods that wait for nodes of one pool. None: they select none of ours."""

    def __init__(self, state: JobState, pool: str | None, pods: list[Manifest]) -> None:
        self._state, self._pool, self._pods = state, pool, pods
        self._called = f"pool {pool}" if pool else "its pool"
        known = state.snapshot.pools.get(pool or "")
        known = known and known.in_zone(dig(pods, 0, "spec", "nodeSelector", ZONE))
        self._node_pool = known.entry.name if known else pool
        self._live = state.reader.find(NODE_POOL, self._node_pool) if self._node_pool else None
        self._failure = next(reversed(words.latest_events(state, pods, words.FAILED)), None)
        self._objections = words.objections(self._failure, self._node_pool) if self._failure else []
        self._reservations = Reservations(state, pool, known)

    @cached_property
    def _all_claims(self) -> list[Manifest] | None:
        claims = self._state.reader.all(("karpenter.sh/v1", "NodeClaim")) if self._pool else None
        if claims is None:
            return None
        return [claim for claim in claims if label(claim, labels.NODE_POOL) == self._node_pool]

    @cached_property
    def _claims(self) -> list[Manifest] | None:
        if self._all_claims is None:
            return None
        return [claim for claim in self._all_claims if not status.is_deleting(claim)]

    @cached_property
    def _booting(self) -> list[Manifest]:
        return [claim for claim in self._claims or () if not status.is_true(claim, "Initialized")]

    @cached_property
    def _is_served(self) -> bool:
        """Whether Karpenter has picked for each pod a node that is still there."""
        names = {n for c in self._claims or () for n in (name_of(c), dig(c, "status", "nodeName"))}
        picked = map(
            words.claim_named, words.latest_events(self._state, self._pods, words.NOMINATED)
        )
        return sum(name in names for name in picked) == len(self._pods)

    @cached_property
    def _too_small(self) -> str | None:
        return next((s for s in self._objections if any(one in s for one in _TOO_SMALL)), None)

    def with_notes(self, answer: Answer | None) -> Answer | None:
        """A reservation that goes unused may be why EC2 is asked at all."""
        if answer is None:
            return None
        notes = [note for note in self._reservations.notes() if note not in answer.evidence]
        return replace(answer, evidence=[*answer.evidence, *notes])

    def failed_launch(self) -> Answer | None:
        if self._live == {}:
            fix = "have an administrator run pulumi up --refresh, or prepare the job again"
            return Answer(Cause.MISCONFIGURED, f"{self._called} does not exist", fix)
        if status.is_false(self._live, "Ready"):
            failed = [c for c in dig(self._live, "status", "conditions") if c["status"] == "False"]
            evidence = [f"NodePool/{self._node_pool}: {status.reason_of(one)}" for one in failed]
            summary = f"{self._called} is not ready, so Karpenter launches nothing in it"
            return Answer(Cause.LAUNCH_FAILED, summary, _READ_LOG, evidence)
        for claim in self._booting:
            launch = status.condition(claim, "Launched")
            if launch.get("reason") not in (None, "Launched", "AwaitingReconciliation"):
                evidence = [f"NodeClaim/{name_of(claim)}: {status.reason_of(launch)}"]
                summary = f"Karpenter cannot launch a node of {self._called}"
                return Answer(Cause.LAUNCH_FAILED, summary, _READ_LOG, evidence)
            joined = status.condition(claim, "Registered")
            age = self._state.now - status.seconds(joined.get("lastTransitionTime"))
            if joined.get("status") == "True" and age > _INITIALISE_SECONDS:
                node = dig(claim, "status", "nodeName")
                return Answer(
                    Cause.SICK_NODE,
                    f"node {node} joined {status.duration_text(age)} ago and is still not usable, "
                    "while Karpenter counts on it",
                    f"have an administrator check its device plugins, or delete node {node}",
                    [self._progress(claim)],
                )
        return None

    def no_reservation(self) -> Answer | None:
        return None if self._is_served else self._reservations.none_usable()

    def reserved_ending(self) -> Answer | None:
        if self._is_served or self._too_small:
            return None
        return self._reservations.still_ending(self._all_claims or ())

    def no_events(self) -> Answer | None:
        """To a user who cannot see the claims, silence is all that shows of ending nodes."""
        state = self._state
        if self._claims is not None or words.events_on(state, self._pods):
            return None
        is_recent = state.is_settled and state.quiet_for < words.LAUNCH_SECONDS
        return self._reservations.may_be_ending() if is_recent else None

    def at_limit(self) -> Answer | None:
        said = next(filter(words.is_about_limits, self._objections), None)
        if said is None or self._has_room():
            return None
        evidence = [self._quote(said)]
        if self._node_pool and self._claims is not None:
            sick = unusable_nodes(self._state, self._node_pool, self._claims)
            for node in sick:
                return Answer(
                    Cause.SICK_NODE,
                    f"{self._called} is at its limit, and node {node} takes up room in it that "
                    "no gang can use",
                    f"have an administrator repair or replace it: {replace_command(node)}",
                    [*sick.values(), *evidence],
                )
        used = parse_resources(dig(self._live, "status", "resources"))
        evidence += [
            f"NodePool/{self._node_pool} has {describe(name, used.get(name, 0))}, and a limit of "
            f"{describe(name, limit)}"
            for name, limit in parse_resources(dig(self._live, "spec", "limits")).items()
        ]
        return Answer(
            Cause.POOL_AT_LIMIT,
            f"{self._called} is at its limit, so Karpenter launches no more nodes for it",
            "have an administrator free some of its nodes or raise its maxNodes. If its limit or "
            "a queue was edited by hand, pulumi up --refresh restores it",
            evidence,
        )

    def shortage(self) -> Answer | None:
        """Karpenter deletes the claim that EC2 refused, so only its event is left."""
        state = self._state
        # Events of what belongs to no namespace go to this one.
        events = read_events(state.reader, "default", "InsufficientCapacityError") or ()
        own = [event for event in events if event.name.rpartition("-")[0] == self._node_pool]
        if not own or state.now - own[-1].last > _SHORTAGE_SECONDS:
            return None
        launched = [claim for claim in self._claims or () if status.is_true(claim, "Launched")]
        if not self._failure and any(status.created(claim) > own[-1].last for claim in launched):
            return None
        if not (self._failure or words.events_on(state, self._pods)):  # It may fit on warm nodes.
            return None
        evidence = [state.quote(own[-1])]
        if any(code in own[-1].message for code in _ACCOUNT_QUOTAS):
            summary = f"the AWS account's quota allows no more instances for {self._called}"
            fix = "have an administrator raise that quota in Service Quotas"
            return Answer(Cause.LAUNCH_FAILED, summary, fix, evidence)
        summary = f"EC2 has no capacity for {self._called}"
        return Answer(Cause.NO_CAPACITY, summary, _MORE_CAPACITY, evidence)

    def passed_over(self) -> Answer | None:
        if self._failure is None or any(map(words.is_about_limits, self._objections)):
            return None
        if self._too_small:
            summary = f"no node of {self._called} can hold its pod beside the DaemonSets"
            return Answer(Cause.NEVER_FITS, summary, "ask for less", [self._quote(self._too_small)])
        offerings = [said for said in self._objections if "offering" in said]
        if offerings:
            summary = (
                f"Karpenter finds no instance on offer for {self._called}: EC2 refused one in "
                "the last minutes, or sells none in the zone or form that the pods ask for"
            )
            evidence = self._quote(offerings[0])
        elif not self._objections:
            # With nothing on offer a pool is left out whole, and so is one that is not ready.
            summary = (
                f"Karpenter passes {self._called} over, as it does when EC2 has just refused all "
                "of its instance types" + (", or when it is not ready" if not self._live else "")
            )
            evidence = self._quote("its message gives reasons only for other pools")
        else:
            summary = "Karpenter launches no node for it, for a reason that is not known here"
            evidence = self._quote("; ".join(self._objections))
            return Answer(Cause.UNKNOWN, summary, _READ_LOG, [evidence], is_certain=False)
        unsure = Answer(Cause.NO_CAPACITY, summary, _MORE_CAPACITY, [evidence], is_certain=False)
        return self._reservations.nothing_on_offer(evidence) or unsure

    def starting(self) -> Answer | None:
        state, wait = self._state, "wait: a node takes a few minutes"
        health = status.condition(self._live, "NodeRegistrationHealthy")
        has_joined = any(status.is_true(claim, "Registered") for claim in self._booting)
        if self._booting and health.get("status") == "False" and not has_joined:
            summary = f"the last nodes of {self._called} never joined, and the new ones have not"
            evidence = [f"NodePool/{self._node_pool}: {status.reason_of(health)}"]
            fix = "have an administrator check the nodes' role, subnets and security groups"
            return Answer(Cause.LAUNCH_FAILED, summary, fix, evidence, is_certain=False)
        nominations = words.latest_events(state, self._pods, words.NOMINATED)
        if self._booting:
            summary = f"{self._called} has {counted(len(self._booting), 'node')} starting"
            evidence = list(map(self._progress, self._booting))
            # Until Karpenter has named them, they may be another job's.
            is_ours = bool(
                set(map(words.claim_named, nominations)) & set(map(name_of, self._booting))
            )
            return Answer(Cause.NODES_STARTING, summary, wait, evidence, is_certain=is_ours)
        if self._claims is not None or not nominations:
            return None
        evidence = [state.quote(nominations[-1])]
        # A pod may move among the gang's own new nodes, but those are no more than its pods.
        every = [e for e in words.events_on(state, self._pods) if e.reason == words.NOMINATED]
        tries = max(Counter(event.uid for event in every).values())
        picked = set(map(words.claim_named, every))
        if tries > 2 and len(picked) > len(self._pods) + 1 and " node/" not in every[-1].message:
            summary = (
                f"Karpenter has picked {len(picked)} new nodes for it in turn, so launches fail: "
                "for lack of EC2 capacity, or because the nodes do not join"
            )
            return Answer(Cause.NO_CAPACITY, summary, _MORE_CAPACITY, evidence, is_certain=False)
        if state.now - max(event.first for event in nominations) > words.LAUNCH_SECONDS:
            return None
        summary = f"Karpenter has picked nodes of {self._called} for it, which are still starting"
        return Answer(Cause.NODES_STARTING, summary, wait, evidence, is_certain=False)

    def _has_room(self) -> bool:
        """Karpenter repeats itself only every five minutes, so its word may be out of date."""
        pool = self._state.snapshot.pools.get(self._pool or "")
        if not self._live or pool is None:
            return False
        used = parse_resources(dig(self._live, "status", "resources"))
        return any(
            all(
                used.get(name, 0) + machine.charge(name) <= most
                for name, most in pool.limits.items()
            )
            for machine in pool.machines
        )

    def _progress(self, claim: Manifest) -> str:
        steps = (
            status.condition(claim, step) for step in ("Launched", "Registered", "Initialized")
        )
        step = next((one for one in steps if one.get("status") != "True"), {})
        age = status.duration_text(self._state.now - status.created(claim))
        return f"NodeClaim/{name_of(claim)}, {age} old: {status.reason_of(step) or 'not launched'}"

    def _quote(self, objection: str) -> str:
        return self._failure.quoted(self._state.now, objection) if self._failure else objection
