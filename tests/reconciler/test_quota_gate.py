"""Whom the quota gate lets through."""

from hypothesis import given
from hypothesis import strategies as st

from pulumi_batchml.agent.reconciler.gangs import gangs_of, size_of
from pulumi_batchml.agent.reconciler.quotas import KEPT_SECONDS, Queue, budget_of
from pulumi_batchml.agent.reconciler.view import read_pod
from pulumi_batchml.agent.scheduler_parts import agent_of
from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.schedulers.coscheduling.keys import COSCHEDULING_GROUP
from pulumi_batchml.integrations.schedulers.kai.keys import KAI_GROUP, KAI_SUBGROUP

GPU = "nvidia.com/gpu"
KAI, COSCHEDULING = "kai-scheduler", "scheduler-plugins-scheduler"


class Line:
    """One queue's pods and groups. Sizes are in GPUs."""

    def __init__(self, gpus, scheduler=COSCHEDULING):
        self.ceiling, self.scheduler = {GPU: gpus * 1000, "cpu": 10**6}, agent_of(scheduler)
        self.queue, self.pods, self.groups = Queue(), {}, {}

    def gang(self, name, pods, minimum=None, priority=0, gpus=1, **spec):
        group = manifest("v1", "PodGroup", name, spec={"minMember": minimum or pods, **spec})
        group["metadata"]["creationTimestamp"] = f"{len(self.groups):04}"
        self.groups["a", name] = group
        for index in range(pods):
            self.pod(f"{name}-{index}", name, gpus, priority=priority)

    def pod(self, name, group, gpus=1, subgroup=None, gates=(labels.QUOTA_GATE,), **spec):
        spec |= {
            "schedulerName": self.scheduler.name,
            "nodeSelector": {labels.POOL: "h100"},
            "schedulingGates": [{"name": gate} for gate in gates],
            "containers": [{"resources": {"requests": {GPU: gpus, "cpu": 1}}}],
        }
        own_labels = {COSCHEDULING_GROUP[0]: group, KAI_SUBGROUP: subgroup}
        marked = {"labels": own_labels, "annotations": {KAI_GROUP: group}}
        self.pods[name] = manifest("v1", "Pod", name, namespace="a", spec=spec, **marked)

    def gangs(self):
        pods = [read_pod(pod | {"status": {}}, self.scheduler) for pod in self.pods.values()]
        return list(gangs_of(pods, self.groups, self.scheduler))

    def serve(self, now=0):
        names = [pod.name for pod in self.queue.let_through(self.gangs(), self.ceiling, now)]
        for name in names:
            self.pods[name]["spec"]["schedulingGates"] = []
        return sorted(names)

    def end(self, name):
        self.pods = {key: pod for key, pod in self.pods.items() if not key.startswith(name)}


def test_gangs_go_whole_and_in_turn():
    line = Line(4)
    line.gang("first", 2)
    line.gang("large", 3)
    line.gang("small", 1)
    assert line.serve() == ["first-0", "first-1"]
    line.end("first")
    assert line.serve() == ["large-0", "large-1", "large-2", "small-0"]


def test_priority_comes_before_age_and_evicts_nothing():
    line = Line(2)
    line.gang("running", 2)
    line.serve()
    line.gang("older", 2)
    line.gang("urgent", 2, priority=10)
    assert line.serve() == []
    line.end("running")
    assert line.serve() == ["urgent-0", "urgent-1"]


def test_a_gang_that_cannot_start_holds_nobody_back():
    line = Line(2)
    line.gang("too-large", 3)
    line.gang("incomplete", 1, minimum=2)
    line.pod("no-group-yet", "missing")
    line.pod("gated-by-another", None, gates=(labels.QUOTA_GATE, "example.com/gate"))
    line.gang("fine", 2)
    assert line.serve() == ["fine-0", "fine-1"]


def test_a_pod_without_a_group_goes_alone_but_on_kai_waits_for_one():
    for scheduler, expected in ((COSCHEDULING, ["shell"]), (KAI, [])):
        line = Line(1, scheduler)
        line.pod("shell", None)
        assert line.serve() == expected


def test_a_lost_pods_quota_is_kept_for_a_while():
    for later, expected in ((KEPT_SECONDS - 1, []), (KEPT_SECONDS + 1, ["rival-0"])):
        line = Line(2)
        line.gang("job", 2)
        line.serve(), line.serve()
        line.gang("rival", 1, priority=10)
        line.end("job-1")
        assert line.serve(later) == expected


def test_a_gang_gets_a_pod_back_first_even_under_a_lowered_quota():
    line = Line(3)
    line.gang("job", 3)
    line.serve(), line.serve()
    line.gang("rival", 1, priority=10)
    line.ceiling[GPU] = 2000
    line.pod("job-1", "job")
    assert line.serve(1) == ["job-1"]


def test_a_pass_that_was_cut_short_is_finished_before_any_other_gang():
    line = Line(3)
    line.gang("urgent", 2, priority=10)
    line.gang("half", 3)
    line.pod("half-0", "half", gates=())
    assert line.serve() == ["half-1", "half-2"]


def test_an_ending_pod_counts_until_it_has_gone():
    line = Line(1)
    line.gang("old", 1)
    line.serve()
    line.pods["old-0"]["metadata"]["deletionTimestamp"] = "now"
    line.gang("new", 1)
    assert line.serve() == []


def test_an_elastic_gang_starts_with_its_head_and_grows_only_while_nobody_waits():
    line = Line(3)
    line.gang("ray", 4, minimum=2)
    line.pod("ray-head", "ray", gpus=0)
    line.gang("next", 3)
    assert line.serve() == ["ray-0", "ray-head"]
    line.end("next")
    assert line.serve() == ["ray-1", "ray-2"]


def test_kais_subgroups_each_get_their_minimum():
    line = Line(2, KAI)
    subgroups = [{"name": "all", "minSubGroup": 2}, *({"name": n, "minMember": 1} for n in "xy")]
    line.gang("set", 0, subGroups=subgroups)
    line.pod("x-0", "set", subgroup="x")
    line.pod("x-1", "set", subgroup="x")
    assert line.serve() == []
    line.pod("y-0", "set", subgroup="y")
    assert line.serve() == ["x-0", "y-0"]


def test_a_budget_that_cannot_be_read_grants_nothing():
    for text in (None, "", "[]", "{}", '{"ceiling": 4}', '{"ceiling": {"cpu": "many"}}'):
        namespace = manifest("v1", "Namespace", "a", annotations={labels.BUDGET + "q": text})
        assert budget_of(namespace, "q") == {}


sizes = st.tuples(st.integers(1, 5), st.integers(0, 2), st.integers(0, 3), st.integers(0, 1))


@given(st.lists(st.one_of(sizes, st.integers(0, 9)), max_size=12))
def test_no_gang_is_let_in_by_half_or_past_the_quota_and_all_that_fit_start(steps):
    line, started, fitting = Line(8), set(), set()

    def serve():
        line.serve()
        gangs = line.gangs()
        assert size_of(pod for gang in gangs for pod in gang.let_in).get(GPU, 0) <= 8000
        assert all(gang.lacking == [] for gang in gangs if gang.let_in)
        started.update(running := [gang.key[1] for gang in gangs if gang.let_in])
        return running

    for index, step in enumerate(steps):
        if isinstance(step, int):
            for name in serve()[step : step + 1]:
                line.end(name)
        else:
            minimum, spare, gpus, priority = step
            line.gang(name := f"job{index:02}", minimum + spare, minimum, priority, gpus)
            fitting |= {name} if minimum * gpus <= 8 else set()
        serve()
    while running := serve():
        line.end(running[0])
    assert started == fitting
