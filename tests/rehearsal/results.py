"""Jobs and nodes as a rehearsal would have seen them."""

from pulumi_batchml.rehearsal.report import JobResult, NodeResult, Span, State


def job(name, needs, turn=1, end=20, queue="a"):
    states = [
        Span(State.QUEUED, 0, turn),
        Span(State.STARTING, turn, turn + 1),
        Span(State.RUNNING, turn + 1, end),
        Span(State.ENDING, end, end + 1),
    ]
    return JobResult("Job", name, "team", queue, "job.yaml", 1, {"gpu": needs}, states=states)


def nodes(count, *users, launched=2, until=60, is_warm=False, is_lost=False):
    """Each user is on them while it runs."""
    stays = [Span(one.id, one.states[2].start, min(one.states[2].end, until)) for one in users]
    name = f"gpu-{launched}-{len(users)}"
    return [
        NodeResult(f"{name}-{n}", "gpu", is_warm, launched, until, launched, is_lost, stays=stays)
        for n in range(count)
    ]
