"""The shipped reconciler against the mock API server, with the steps that its tests share."""

import functools

from pulumi_batchml.agent.gate.stored import admission_in, wait_in
from pulumi_batchml.core.kube.objects import annotation, dig, name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.sandbox.waiting import becomes_true
from tools.mock_platform import MockPlatform, is_gated, rendered

QUOTA = 3
PREEMPTIBLE = {"annotations": {labels.PREEMPTIBLE: "true"}}


@functools.cache
def _objects(teams):
    pool = {"instanceTypes": ["p5.48xlarge"], "maxNodes": QUOTA * len(teams), "reclaimAfter": "0s"}
    quotas = {team: {"quota": {"h100": QUOTA}} for team in teams}
    return rendered({"pools": {"h100": pool}, "teams": quotas})


class Running(MockPlatform):
    def __init__(self, folder, *teams, objects=None):
        super().__init__(objects or _objects(teams), folder)

    def until(self, condition, within=60):
        logs = (f"{one.name}:\n{one.log.read_text()}" for one in self.processes)
        assert becomes_true(condition, within, every=0.01), "\n".join(logs)

    def submit(self, team, name, size=QUOTA, **fields):
        job = self.job(team, name, size, **fields)
        for rank in range(size):
            self.api.put(self.pod(job, rank))
        return job

    def pods(self, job):
        uid = job["metadata"]["uid"]
        pods = self.api.all("pods")
        return [pod for pod in pods if dig(pod, "metadata", "ownerReferences", 0, "uid") == uid]

    def remove(self, job):
        for obj in (job, *self.pods(job)):
            self.api.remove(obj)

    def is_in(self, job):
        return not any(map(is_gated, self.pods(job)))

    def is_out(self, job):
        return all(map(is_gated, self.pods(job)))

    def admissions(self, job):
        return {admission_in(annotation(pod, labels.ADMITTED) or "") for pod in self.pods(job)}

    def waits(self, job):
        return list(filter(None, (wait_in(annotation(p, labels.WAITS)) for p in self.pods(job))))

    def events(self, job):
        about = (e for e in self.api.all("events") if e["involvedObject"]["name"] == name_of(job))
        return [event["reason"] for event in about]

    def count(self, verb, plural, namespace=None):
        asked = (one for one in list(self.api.requests) if (one.verb, one.plural) == (verb, plural))
        return sum(namespace in (None, one.namespace) for one in asked)
