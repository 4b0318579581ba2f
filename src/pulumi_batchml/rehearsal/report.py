"""What a rehearsal saw. Times are seconds since the first job was submitted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from pulumi_batchml.rehearsal.scenario import Scenario


class Outcome(StrEnum):
    """All but the first three break the promise."""

    RAN = "ran"
    OUT_OF_TIME = "out-of-time"
    COMMAND_FAILED = "command-failed"
    REJECTED = "rejected"
    NEVER_STARTED = "never-started"
    STARTED_IN_PART = "started-in-part"
    TOO_MANY_NODES = "too-many-nodes"
    EVICTED = "evicted"
    EVICTED_IN_PART = "evicted-in-part"
    NEVER_RECOVERED = "never-recovered"
    RESTARTED_IN_PART = "restarted-in-part"
    RESTARTED_TWICE = "restarted-twice"
    LOST_ITS_NODES = "lost-its-nodes"
    NEVER_GAVE_UP = "never-gave-up"
    OVER_TIME = "over-time"
    LOST_ITS_QUOTA = "lost-its-quota"
    OVER_QUOTA = "over-quota"
    NOT_LENT = "quota-not-lent"
    NOT_RETURNED = "quota-not-returned"


class State(StrEnum):
    """Where a job is."""

    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"
    RECOVERING = "recovering"
    EVICTED = "evicted"
    ENDING = "ending"


class Fault(StrEnum):
    """What can break a gang that runs."""

    LOST_NODE = "lost-node"
    CRASHED_RANK = "crashed-rank"
    OWN_CRASH = "own-crash"

    @property
    def phrase(self) -> str:
        return "lost a node" if self is Fault.LOST_NODE else "lost a rank"


@dataclass(frozen=True)
class Note:
    """A way in which the rehearsal differs from the real thing."""

    subject: str
    """A key of the stack, a job, or an option."""
    text: str


@dataclass(frozen=True)
class Event:
    """A line of the story."""

    at: float
    text: str
    is_injected: bool = False


@dataclass(frozen=True, kw_only=True)
class LogLine(Event):
    """What an executed pod has printed. The listener gets it, and the report does not keep it."""

    pod: str


@dataclass
class Restart:
    """From a fault until the gang ran again."""

    fault: Fault
    start: float
    end: float | None = None


@dataclass(frozen=True)
class FailedPull:
    """How a job gave up when its image could not be pulled."""

    held_for: float
    """From when it had its nodes."""
    cause: str
    """As it was written on the job."""


@dataclass
class Span:
    """A time that a job spent in one state, or on one node."""

    name: str
    """The state, or the job's id."""
    start: float
    end: float


@dataclass
class JobResult:
    """One job, from its submission until its last pod has gone."""

    kind: str
    name: str
    team: str
    queue: str
    file: str
    line: int
    nodes_needed: Mapping[str, int]
    """By pool, as the checks predict."""
    nodes_used: Mapping[str, int] = field(default_factory=dict)
    """The most that it was on at once."""
    nodes_bought: Mapping[str, int] = field(default_factory=dict)
    """Those that were launched, and that it was the first to use."""
    states: list[Span] = field(default_factory=list)
    outcome: Outcome = Outcome.RAN
    problem: str | None = None
    is_preemptible: bool = False
    restarts: list[Restart] = field(default_factory=list)
    failed_pull: FailedPull | None = None

    @property
    def id(self) -> str:
        return f"{self.kind} {self.team}/{self.name}"

    @property
    def wait(self) -> float | None:
        """From its submission until its gang ran."""
        started = self.first(State.RUNNING)
        return None if started is None else started - self.submitted

    @property
    def submitted(self) -> float:
        return self.states[0].start

    @property
    def evictions(self) -> int:
        """Those after which it waited to run again."""
        return sum(span.name == State.EVICTED for span in self.states)

    def last(self, state: State) -> float | None:
        return next((span.start for span in reversed(self.states) if span.name == state), None)

    def first(self, state: State) -> float | None:
        return next((span.start for span in self.states if span.name == state), None)

    def fail(self, outcome: Outcome, problem: str) -> None:
        """The first fault is the cause of any later one, and so is kept."""
        if self.problem is None:
            self.outcome, self.problem = outcome, problem


@dataclass
class NodeResult:
    """One node, from its launch until it or the rehearsal ended."""

    name: str
    pool: str
    is_warm: bool
    launched: float
    until: float
    joined: float | None = None
    is_lost: bool = False
    instance_type: str | None = None
    stays: list[Span] = field(default_factory=list)


@dataclass(frozen=True)
class PoolResult:
    """What a pool spent, beside what its jobs needed."""

    name: str
    needed: int
    """The most that the jobs whose turn had come needed at once."""
    peak: int
    bought: int
    unused: int
    """Bought, and never given a pod."""
    problem: str | None = None


@dataclass(frozen=True)
class Report:
    """A whole rehearsal."""

    scenario: Scenario
    jobs: list[JobResult]
    pools: list[PoolResult]
    nodes: list[NodeResult]
    events: list[Event]
    notes: list[Note]

    @property
    def problems(self) -> list[str]:
        of_jobs = [f"{job.id} {job.problem}" for job in self.jobs if job.problem]
        return of_jobs + [f"Pool {pool.name} {pool.problem}" for pool in self.pools if pool.problem]

    @property
    def is_kept(self) -> bool:
        """Whether the promise held, and no job's command failed."""
        return not self.problems

    @property
    def is_broken(self) -> bool:
        """Whether there is a problem that is the platform's."""
        return len(self.problems) > sum(job.outcome is Outcome.COMMAND_FAILED for job in self.jobs)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
