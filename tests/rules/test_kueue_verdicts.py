"""A job in a Kueue queue fits only once all that admits it has been read."""

import pytest

from pulumi_batchml.check.rules.engine import Run
from pulumi_batchml.check.rules.registry import RULES
from pulumi_batchml.core.kube.resources import GPU
from pulumi_batchml.integrations.kueue import keys
from pulumi_batchml.integrations.kueue.jobs import jobs
from tests.rules.cases import kueue as k
from tests.support import clusters as c

FLAVOR, QUEUE, LOCAL = k.queues()


def judged(*objects):
    """Each job's verdict, and the severities of the findings."""
    snapshot = c.snapshot_of([*k.POOLS, *objects])
    run = Run(snapshot, RULES)
    verdicts = {
        "cannot fit" if job in run.stopped else "undecided" if run.doubts(job) else "fits"
        for job in (gang.entry for gang in snapshot.gangs)
    }
    return verdicts, {one.severity.value for one in run.findings()}


def test_a_job_fits_with_its_queues_and_flavors():
    assert judged(*k.queues(), k.JOB) == ({"fits"}, set())


@pytest.mark.parametrize(
    ("objects", "severity"),
    [
        ([], "undecided"),
        ([LOCAL], "warning"),
        ([LOCAL, QUEUE], "warning"),
        ([LOCAL, FLAVOR, k.BY_TEAM], "undecided"),
        ([LOCAL, FLAVOR, k.CHECKED], "warning"),
        ([LOCAL, FLAVOR, k.CHECKED, k.CHECK], "undecided"),
    ],
    ids=["local-queue", "cluster-queue", "flavor", "namespace", "check", "check's-answer"],
)
@pytest.mark.parametrize("job", [k.JOB, k.job(tolerations=None)], ids=["plain", "no-toleration"])
def test_what_is_not_in_the_input_leaves_it_undecided(objects, severity, job):
    if FLAVOR in objects:
        objects = [k.flavor(tolerations=c.TOLERATIONS) if o is FLAVOR else o for o in objects]
    verdicts, severities = judged(*objects, job)
    assert (verdicts, severities - {"undecided"}) == ({"undecided"}, {severity} - {"undecided"})
    assert severities


def test_of_two_queues_of_one_name_neither_decides():
    verdicts, severities = judged(*k.queues(), k.cluster_queue(k.groups(2)), k.JOB)
    assert (verdicts, "error" in severities) == ({"undecided"}, False)


def test_a_closed_queue_is_one_finding_and_stops_every_job():
    many = [c.edited(k.JOB, "metadata.name", f"job-{number}") for number in range(30)]
    objects = [FLAVOR, LOCAL, k.cluster_queue(stopPolicy="Hold"), *many]
    assert judged(*objects)[0] == {"cannot fit"}
    assert len(c.findings_of([*k.POOLS, *objects])) == 1


def test_a_job_that_is_admitted_in_part_needs_only_those_nodes():
    job = k.queued(k.job(8), annotations={keys.MIN_PARALLELISM: "2"})
    assert c.snapshot_of([*k.POOLS, *k.queues(gpus=5), job]).fits[0].nodes == {"gpu": 5}


def test_a_role_moves_on_to_the_next_flavor_when_it_leaves_a_later_role_no_room():
    quotas = k.groups(3, ("a10g", "next"))
    quotas[0]["flavors"][1] = k.groups(1, ["next"])[0]["flavors"][0]
    objects = [FLAVOR, k.flavor("next"), k.cluster_queue(quotas), LOCAL, k.pytorch()]
    (job,) = jobs(c.snapshot_of(objects))
    taken = {f.entry.name: need.amounts[GPU] for need, f in job.assignment.choices.items()}
    assert taken == {"next": 1000, "a10g": 3000}
