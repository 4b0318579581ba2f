"""A kind of job that the API server does not list."""

from contextlib import closing

from pulumi_batchml.agent.gate.model import Admission
from pulumi_batchml.agent.gate.reading import shape_in
from pulumi_batchml.agent.gate.stored import admission_text
from pulumi_batchml.core.kube.objects import manifest, merge_patch
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_API
from tests.reconciler.running import Running
from tools.mock_api import refusal


def tf_job(running, team, name, size):
    running.api.put(
        manifest(VOLCANO_API, "PodGroup", name, namespace=team, spec={"minMember": size})
    )
    return running.api.put(manifest("kubeflow.org/v1", "TFJob", name, namespace=team))


def with_one_of_three_pods(running, team):
    job = tf_job(running, team, "mending", 3)
    pod, uid = running.pod(job, 0), job["metadata"]["uid"]
    run = Admission(f"{team}-h100/{uid}", "run", 1, ((shape_in(pod, "h100"), 3),), uid)
    notes = {"annotations": {labels.ADMITTED: admission_text(run)}}
    running.api.put(merge_patch(pod, {"metadata": notes, "spec": {"schedulingGates": None}}))
    return job


def test_only_its_own_waiting_gangs_are_held_and_its_jobs_do_not_count_as_deleted(tmp_path):
    refused = {"tfjobs": refusal(500), "sparkapplications": refusal(429, retry_after=60)}
    refused["rayjobs"] = refusal(403)
    with closing(Running(tmp_path, "alpha", "beta")) as running:
        running.api.before = lambda one: refused.get(one.plural)
        held, mending = tf_job(running, "alpha", "held", 1), with_one_of_three_pods(running, "beta")
        running.api.put(running.pod(held, 0))
        other, behind = running.submit("alpha", "other", 2), running.submit("beta", "behind", 1)
        process = running.start("only")
        running.until(lambda: running.is_in(other) and running.waits(held), 30)
        assert "does not list TFJobs" in running.waits(held)[0].message
        assert process.get("/readyz")

        assert running.is_out(behind)
        for rank in (1, 2):
            running.api.put(running.pod(mending, rank))
        running.until(lambda: running.is_in(mending))
        assert len(running.admissions(mending)) == 1

        del refused["tfjobs"]
        running.until(lambda: running.is_in(held))
        assert process.metric("faults_total") == 0
