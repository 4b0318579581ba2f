"""A cluster in memory, on which a test plays each controller."""

import copy
import functools
import json
import uuid
from datetime import UTC, datetime

from pulumi_batchml.commands.prepare.team import TeamView
from pulumi_batchml.commands.why.diagnose import diagnose
from pulumi_batchml.commands.why.formats import as_json
from pulumi_batchml.commands.why.reader import NODE_POOL
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import branch, dig, manifest, merge_patch, name_of
from pulumi_batchml.core.kube.resources import GPU, format_resources
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_GATE, VOLCANO_GROUP
from pulumi_batchml.integrations.schedulers.volcano.why import POD_GROUP
from pulumi_batchml.integrations.schedulers.yunikorn.keys import YUNIKORN_PLACEHOLDER
from pulumi_batchml.plan.render.platform import describe_teams
from pulumi_batchml.plan.render.teams import render_description
from tests.support.builders import spec_on

NOW = 1_800_000_000
HOUR = 3600
NO_GATE = {"guard": {"reconciler": False}}


def ago(seconds):
    return datetime.fromtimestamp(NOW - seconds, UTC).isoformat()


def conditions(age=HOUR, **states):
    """A state is a status, or a status and a reason."""
    pairs = {name: (*state.split(" ", 1), None)[:2] for name, state in states.items()}
    return [
        {"type": name, "status": status, "reason": reason, "lastTransitionTime": ago(age)}
        for name, (status, reason) in pairs.items()
    ]


@functools.cache
def _teams(scheduler, pool, changes):
    own = json.loads(changes)
    if scheduler in ("kai", "coscheduling"):  # Neither runs every operator.
        own["operators"] = ["training"]
    platform = spec_on(
        scheduler, own | {"priorities": {"urgent": 1000}, "pools": {"h100": json.loads(pool)}}
    )
    described = describe_teams(platform, platform.teams)
    return {team: (one, TeamView(one)) for team, one in described.items()}


class Cluster:
    """Answers as KubeApi does. As `member` of a team, only for that team's namespace."""

    def __init__(self, scheduler="volcano", changes=None, described=None, **pool):
        """`changes` is a patch for the platform, and `pool` has more keys of the pool h100.

        With `described`, the platform has only that team.
        """
        self.scheduler, self.objects = scheduler, []
        self.member, self.hidden, self.guard_answers = None, set(), True
        self._teams = _teams(scheduler, json.dumps(pool), json.dumps(changes or {}))
        if described:
            self._teams = {described.team: (described, TeamView(described))}
        self._gate = VOLCANO_GATE if changes == NO_GATE else labels.QUOTA_GATE
        for described, _ in self._teams.values():
            self.add(render_description(described))
            for obj in described.objects:
                if obj["kind"] in ("NodePool", "Queue", "Namespace"):
                    self.add(obj)

    def get(self, api_version, kind, name, namespace=None):
        found = self.list(api_version, kind, namespace)
        return next((obj for obj in found if name_of(obj) == name), None)

    def list(self, api_version, kind, namespace=None, *, fields=""):
        if kind in self.hidden or self.member not in (None, namespace):
            raise ApiError(403, f"{kind} is forbidden")
        key, _, value = fields.partition("=")
        return [
            obj
            for obj in self.objects
            if (obj["apiVersion"], obj["kind"]) == (api_version, kind)
            and namespace in (None, dig(obj, "metadata", "namespace"))
            and (not key or obj[key] == value)
        ]

    def create(self, obj, *, dry_run):
        assert dry_run
        if self.guard_answers is None:
            raise ApiError(403, 'pods is forbidden: User "viewer" cannot create resource "pods"')
        mark = {"metadata": {"annotations": {labels.DO_NOT_DISRUPT: "true"}}}
        return merge_patch(obj, mark if self.guard_answers else {})

    def why(self, job, as_member=False):
        self.member = job["metadata"]["namespace"] if as_member else None
        try:
            return json.loads(as_json(diagnose(self, job, NOW)))
        finally:
            self.member = None

    def causes(self, job):
        """For an administrator, then a researcher. A doubtful one ends in a question mark."""
        answers = (self.why(job, as_member) for as_member in (False, True))
        return tuple(one["cause"] + "?" * (not one["certain"]) for one in answers)

    def add(self, obj, owner=None, age=HOUR):
        obj = copy.deepcopy(obj)
        obj["metadata"] |= {"uid": str(uuid.uuid4()), "creationTimestamp": ago(age)}
        if owner:
            obj["metadata"]["namespace"] = owner["metadata"]["namespace"]
            obj["metadata"]["ownerReferences"] = [_pointer(owner)]
        self.objects.append(obj)
        return obj

    def submit(self, job, team="research", age=HOUR, **options):
        (option,) = self._teams[team][1].options(job, kind_of(job), **options)
        return self.add(option.job, age=age)

    def group(self, job, phase="Inqueue", age=HOUR):
        gang = kind_of(job).read(job)
        spec = {
            "queue": gang.queue,
            "priorityClassName": gang.priority_class,
            "minResources": format_resources(gang.minimum_requests),
        }
        group = manifest(*POD_GROUP, gang.name, spec=spec, status={"phase": phase})
        return self.add(group, job, age)

    def pods(self, job, state="Running", age=HOUR, owner=None, placeholders=False):
        """`state` is Running, Placed, or what the scheduler says of pods with no node."""
        made = []
        for role in kind_of(job).read(job).roles:
            for index in range(role.replicas):
                name = f"{'tg-' * placeholders}{name_of(job)}-{role.name.lower()}-{index}"
                pod = manifest("v1", "Pod", name, labels=role.labels, spec=role.pod_spec)
                notes = branch(pod, "metadata", "annotations")
                if self.scheduler == "volcano":
                    notes[VOLCANO_GROUP[0]] = name_of(job)
                if placeholders:
                    notes[YUNIKORN_PLACEHOLDER] = "true"
                made.append(self.move(self.add(pod, owner or job, age), state, age))
        return made

    def move(self, pod, state, age=HOUR):
        pod["status"] = {"phase": "Running" if state == "Running" else "Pending"}
        if state in ("Running", "Placed"):
            pod["spec"]["nodeName"] = name_of(self.node(f"node-of-{name_of(pod)}"))
        elif state:
            pod["status"]["conditions"] = conditions(age, PodScheduled=f"False {state}")
        pod["spec"].pop("schedulingGates", None)
        if state == "SchedulingGated":
            pod["spec"]["schedulingGates"] = [{"name": self._gate}]
        return pod

    def started(self, job, state="Running", team="research", **options):
        """Gives the job and its pods, once Volcano has admitted it."""
        job = self.submit(job, team, **options)
        self.group(job, "Running" if state == "Running" else "Inqueue")
        return job, self.pods(job, state)

    def node(self, name):
        status = {"conditions": conditions(Ready="True"), "allocatable": {GPU: "8"}}
        own_labels = {labels.NODE_POOL: "h100"}
        return self.add(manifest("v1", "Node", name, labels=own_labels, spec={}, status=status))

    def claim(self, name, age=60, **states):
        status = {"conditions": conditions(age, **states), "allocatable": {GPU: "8"}}
        own_labels = {labels.NODE_POOL: name.rpartition("-")[0]}
        claim = manifest(NODE_POOL[0], "NodeClaim", name, labels=own_labels, status=status)
        claim["status"]["nodeName"] = f"node-{name}"
        return self.add(claim, age=age)

    def event(self, about, reason, message, age=10, source="operator", warning=True):
        event = manifest(
            "v1",
            "Event",
            reason,
            namespace=about["metadata"].get("namespace", "default"),
            involvedObject=_pointer(about),
            reason=reason,
            message=message,
            type="Warning" if warning else "Normal",
            source={"component": source},
            firstTimestamp=ago(age),
            lastTimestamp=ago(age),
        )
        return self.add(event, age=age)


def _pointer(obj):
    named = {key: obj["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **named}


def both(cause):
    return (cause, cause)
