"""Rules about a queue and those above it, where each is an object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import INTEGRATIONS, rule
from pulumi_batchml.check.rules.scheduler_facts import scheduler_facts
from pulumi_batchml.check.rules.subjects import gangs_on, severity_of_absence
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import spell
from pulumi_batchml.core.kube.resources import describe, exceeded, passed, total
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.core.schedulers.setup import Setup
from pulumi_batchml.errors import nearest

_VERBS = {"assured": "are guaranteed", "deserved": "deserve"}


@dataclass(frozen=True)
class Branch:
    """A queue in its tree."""

    entry: Entry
    queue: Queue
    setup: Setup
    children: Sequence[Queue]

    @property
    def above(self) -> list[Queue]:
        """Whether or not the scheduler holds jobs to them."""
        return Setup.lineage(self.setup, self.queue)[1:]


def branches(snapshot: Snapshot) -> list[Branch]:
    found = []
    for setup in (setup for setup in snapshot.setups if setup.queue_kinds):
        children: dict[str, list[Queue]] = {}
        for queue in setup.queues.values():
            if isinstance(queue.parent, str):
                children.setdefault(queue.parent, []).append(queue)
        found += [
            Branch(queue.entry, queue, setup, children.get(name, ()))
            for name, queue in setup.queues.items()
            if queue.entry
        ]
    return found


@rule("queue-parent-exists", ERROR, branches, INTEGRATIONS, decides_fit=True)
def parent_exists(branch: Branch, snapshot: Snapshot) -> Iterator[Fault]:
    """Volcano refuses a queue whose parent is missing, and KAI leaves it out of its tree. A warning
    where the parent is only not in the input.

    Fix: create the parent first, or correct its name.
    """
    queue, setup = branch.queue, branch.setup
    path = ("spec", scheduler_facts(setup.family).parent_key)
    if not (name := queue.parent) or name in setup.built_in_queues:
        return
    if any(above is queue for above in branch.above):
        problem = "is among its own parents, so no job in it will run"
        yield fault(branch.entry, problem, f"remove {spell(path)}", path, _jobs(branch, snapshot))
    elif not any(snapshot.inventory.find(kind, name) for kind in setup.queue_kinds):
        match = nearest(name, setup.queues.keys() - {queue.name})
        yield fault(
            branch.entry,
            f"has the parent {name}, which is not in the input, and without which no job in it "
            "will run",
            f"did you mean {match}?" if match else "create that queue, and give it to the check",
            path,
            _jobs(branch, snapshot),
            severity_of_absence(snapshot, Complete.PLATFORM, len(setup.queues) > 1),
        )


@rule(
    "queue-within-parent",
    ERROR,
    branches,
    INTEGRATIONS,
    unless=("queue-parent-exists", "queue-amounts-in-order"),
    decides_fit=True,
)
def within_parent(branch: Branch, snapshot: Snapshot) -> Iterator[Fault]:
    """A queue cannot have more than one above it, and queues cannot together be promised more than
    their parent is. Volcano refuses such a queue, except directly under root. KAI takes it, and
    holds its jobs to the parent.

    Fix: lower the child's amount, or raise the parent's.
    """
    yield from _over_ceiling(branch, snapshot)
    queue, facts = branch.queue, scheduler_facts(branch.setup.family)
    if not branch.children or (facts.refuses_above_parent and queue.parent is None):
        return
    for part, verb in _VERBS.items():
        own, shares = getattr(queue, part), total(getattr(one, part) for one in branch.children)
        for name in (exceeded if facts.refuses_above_parent else passed)(shares, own)[:1]:
            if (setting := facts.queue_setting(part, name, shares[name])) is None:
                continue
            path, due = setting
            is_tight = shares[name] > queue.ceiling.get(name, shares[name])
            also = ", and its ceiling with it" * is_tight
            children = [one for one in branch.children if getattr(one, part).get(name)]
            # Releases before the check took a parent that states nothing.
            is_refused = facts.refuses_above_parent and bool(own)
            outcome = _outcome(branch, facts.refuses_above_parent)
            yield fault(
                branch.entry,
                f"has children that {verb} {describe(name, shares[name])} in all, against its own "
                f"{describe(name, own.get(name, 0))}, so {outcome}",
                f"raise its {spell(path)} to {due}{also}, or lower that of "
                f"{', '.join(one.name for one in children)} until they add up to no more than it",
                path,
                [*(one.entry for one in children), *(_jobs(branch, snapshot) * is_refused)],
                error_if(is_refused),
            )
            return


def _over_ceiling(branch: Branch, snapshot: Snapshot) -> Iterator[Fault]:
    queue, facts = branch.queue, scheduler_facts(branch.setup.family)
    binding = branch.setup.lineage(queue)
    unbound = dict(queue.ceiling)
    for above in branch.above:
        is_refused = facts.refuses_above_parent and above.parent is not None
        if not (is_refused or any(one is above for one in binding)):
            continue
        for name in passed(unbound, above.ceiling)[:1]:
            lowered = facts.queue_setting("ceiling", name, above.ceiling[name])
            raised = facts.queue_setting("ceiling", name, queue.ceiling[name])
            if not (lowered and raised):
                continue
            is_refused = is_refused and above.ceiling[name] > 0
            yield fault(
                branch.entry,
                f"allows {describe(name, queue.ceiling[name])}, but queue {above.name} above it "
                f"allows {describe(name, above.ceiling[name])}, so {_outcome(branch, is_refused)}",
                f"lower its {spell(lowered[0])} to {lowered[1]}, or raise that of "
                f"Queue/{above.name} to {raised[1]}",
                lowered[0],
                [above.entry, *(_jobs(branch, snapshot) * is_refused)],
                error_if(is_refused),
            )
            return
        # The nearest that bounds a resource is judged against the next in its turn.
        unbound = {name: n for name, n in unbound.items() if name not in above.ceiling}


def _outcome(branch: Branch, is_refused: bool) -> str:
    if is_refused:
        return f"{branch.setup.family} refuses whichever comes last"
    return "jobs cannot count on that much"


def _jobs(branch: Branch, snapshot: Snapshot) -> list[Entry]:
    """Those in the queue, or below it."""
    return snapshot.once(_jobs_by_queue).get(branch.entry, [])


def _jobs_by_queue(snapshot: Snapshot) -> dict[Entry | None, list[Entry]]:
    jobs: dict[Entry | None, list[Entry]] = {}
    for setup in (setup for setup in snapshot.setups if setup.queue_kinds):
        for gang in snapshot.once(gangs_on(setup.family)):
            queue = attempt(setup.queue_of, gang)
            line = attempt(Setup.lineage, setup, queue) if isinstance(queue, Queue) else None
            for above in line if isinstance(line, list) else ():
                jobs.setdefault(above.entry, []).append(gang.entry)
    return jobs
