"""`prepare` passes a job just if the gate would let it into an empty platform.

The gate reads the rendered objects, and prepare only the team's description. BATCHML_SEEDS=0-499
draws more platforms.
"""

import os
import random
from collections import Counter

import pytest

from pulumi_batchml.agent.gate.decision import decide
from pulumi_batchml.agent.gate.grouping import Grouping
from pulumi_batchml.agent.gate.index import GangIndex
from pulumi_batchml.agent.gate.model import Group, State
from pulumi_batchml.agent.gate.reading import read_home, read_pod, read_pool
from pulumi_batchml.agent.reconciler.jobs import JobReader
from pulumi_batchml.check.rules.finding import errors_in
from pulumi_batchml.commands.prepare.team import TeamView
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.objects import label, merge_patch, name_of
from pulumi_batchml.core.kube.resources import format_resources
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.description import CONFIG_MAP, DATA_KEY, Description
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.plan.guard.lock_jobs import watched_kinds
from pulumi_batchml.plan.render.platform import render_platform
from tests.support.builders import GPU, data_job, kubeflow_job, ray_job, spec, template

FIRST, LAST = map(int, os.environ.get("BATCHML_SEEDS", "0-3").split("-"))
TIES = (27, 97)
"""Seeds with a job whose nodes depend on the order of pods that have the same CPUs and memory."""
JOBS, NOW = 30, 2e9
KINDS = watched_kinds("volcano")
GATES = [{"name": labels.QUOTA_GATE}]
# Their GPUs and CPUs, and the memory of the largest in GiB.
MACHINES = [
    (["p5.48xlarge"], 8, 192, 2048),
    (["p4d.24xlarge", "p4de.24xlarge"], 8, 96, 1152),
    (["g5.12xlarge", "g5.24xlarge"], 4, 96, 384),
    (["g6.24xlarge", "g6e.12xlarge"], 4, 96, 384),
    (["c6i.8xlarge", "r6i.8xlarge"], 0, 32, 256),
]


class Drawn:
    """A platform, and jobs for its team `first`."""

    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        types, self.gpus, self.cpus, self.memory = MACHINES[seed % len(MACHINES)]
        self.scheduler = ("volcano", "yunikorn", "coscheduling", "kai")[seed % 4]
        quotas = {name: self._quota() for name in ("first", "second", "third")}
        most = sum(q if isinstance(q, int) else -(-q["gpus"] // self.gpus) for q in quotas.values())
        pool = {"instanceTypes": types, "maxNodes": most + 2, "spareNodes": draw.randint(0, 2)}
        teams = {name: {"quota": {"own": quota}} for name, quota in quotas.items()}
        if draw.random() < 0.15:
            pool["sharedBy"], teams = list(teams), {name: {} for name in teams}
        elif isinstance(quotas["second"], int) and draw.random() < 0.5:
            teams["first"]["borrow"] = {"own": draw.randint(1, quotas["second"])}
        if self.gpus:
            pool["helpers"] = {"perNode": draw.randint(1, 2)}
        patch = {
            "scheduler": self.scheduler,
            "operators": ["training", "ray", *["spark"] * self._has_spark],
            "pools": {"h100": None, "cpu": None, "own": pool},
            "teams": {"research": None, "vision": None, **teams},
        }
        self.objects = render_platform(spec(patch), {}).objects()

    @property
    def _has_spark(self):
        return self.scheduler in ("volcano", "yunikorn")

    def _quota(self):
        in_gpus = self.gpus and self.draw.random() < 0.4
        return {"gpus": self.draw.randint(1, 2 * self.gpus)} if in_gpus else self.draw.randint(1, 4)

    def _size(self, is_helper):
        """GPUs, CPUs and GiB. CPUs often tie, and then only the order of packing tells."""
        draw = self.draw
        if is_helper and self.gpus:
            return 0, draw.choice([1, 2, 4, 7]), draw.choice([1, 8, 16])
        cpus = draw.choice([2, 2, self.cpus // 3, self.cpus // 2])
        memory = draw.choice([4, 4, self.memory // 4, self.memory // 2])
        return draw.randint(1, self.gpus) if self.gpus else 0, cpus, memory

    def _template(self, is_helper=False):
        gpus, cpus, memory = self._size(is_helper)
        pod = template(gpus, {"cpu": cpus, "memory": f"{memory}Gi"})
        if self.draw.random() < 0.2:
            port = self.draw.choice([7000, 7001])
            pod["spec"]["containers"][0]["ports"] = [{"containerPort": port, "hostPort": port}]
        return pod

    def _tensorflow(self):
        names = ("Chief", "Worker", "Evaluator", "PS")
        counts = (1, self.draw.randint(1, 5), 1, self.draw.randint(1, 4))
        pods = [self._template(name == "PS" and self.draw.random() < 0.7) for name in names]
        return kubeflow_job("TFJob", dict(zip(names, zip(counts, pods, strict=True), strict=True)))

    def _ray(self):
        job = ray_job("RayJob")
        cluster = job["spec"]["rayClusterSpec"]
        cluster["headGroupSpec"]["template"] = self._template(is_helper=True)
        cluster["workerGroupSpecs"] = [
            {"groupName": f"group-{index}", "template": self._template()}
            | dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), self.draw.randint(1, 3))
            for index in range(self.draw.randint(1, 4))
        ]
        if self.scheduler != "kai":
            submitter = self._template(is_helper=True)
            job["spec"] |= {"submissionMode": "K8sJobMode", "submitterPodTemplate": submitter}
        return job

    def _spark(self):
        def role(is_helper):
            gpus, cpus, memory = self._size(is_helper)
            gpu = {"gpu": {"name": GPU, "quantity": gpus}} if gpus else {}
            return {"cores": cpus, "memory": f"{memory}g", "memoryOverhead": "1g", **gpu}

        executors = role(is_helper=False) | {"instances": self.draw.randint(1, 8)}
        return data_job(
            "spark-gpu", sparkConf=None, driver=role(is_helper=True), executor=executors
        )

    def job(self):
        makers = [self._tensorflow, *[self._spark] * self._has_spark]
        makers += [self._ray] * (self.scheduler != "coscheduling")
        mark = {labels.PREEMPTIBLE: str(self.draw.random() < 0.4).lower()}
        return merge_patch(self.draw.choice(makers)(), {"metadata": {"annotations": mark}})

    def of_kind(self, kind):
        return [obj for obj in self.objects if obj["kind"] == kind]

    def view(self):
        described = [one for one in self.of_kind("ConfigMap") if name_of(one) == CONFIG_MAP]
        (own,) = (one for one in described if one["metadata"]["namespace"] == "first")
        return TeamView(Description.from_json(own["data"][DATA_KEY]))


class AllAtOnce(Grouping):
    def group_from(self, pods):
        return Group(len(pods))


def made(name):
    return {"namespace": "first", "name": name, "uid": name, "creationTimestamp": "2026-01-01"}


def pod_of(job, role, number):
    """With the containers that its operator adds, as one."""
    ports = [port for one in role.pod_spec["containers"] for port in one.get("ports") or ()]
    main = {"resources": {"requests": format_resources(role.requests)}, "ports": ports}
    owner = {"apiVersion": job["apiVersion"], "kind": job["kind"], "name": "job", "uid": "job"}
    metadata = made(f"{role.name}-{number}") | {"ownerReferences": [owner]}
    spec = {"containers": [main], "initContainers": None, "schedulingGates": GATES}
    return merge_patch(role.template, {"metadata": metadata, "spec": spec})


def is_let_in(drawn, option):
    homes = {name_of(one): read_home(one) for one in drawn.of_kind("Namespace")}
    pools = {label(one, labels.POOL): read_pool(one) for one in drawn.of_kind("NodePool")}
    budgets = {queue: one for home in homes.values() for queue, one in home.budgets.items()}
    job, scheduler = option.job, AllAtOnce(SCHEDULERS[drawn.scheduler].pod_name)
    (kind,) = (one for one in KINDS if one.kind == job["kind"])
    index = GangIndex(scheduler, [kind.as_owner])
    index.put_settings(homes, {})
    index.put_job("job", JobReader(kind)(merge_patch(job, {"metadata": made("job")})).core)
    for role in option.fit.gang.roles:
        for number in range(0 if role.starts_later or role.is_spawned else role.replicas):
            pod = read_pod(pod_of(job, role, number), scheduler)
            index.put_pod(pod.uid, pod)
    decision = decide(State(pools, budgets, index.gangs({}, NOW)), NOW)
    assert [wait.cause for wait in decision.waits.values()] == ["too-large"] * (not decision.admits)
    return bool(decision.admits)


@pytest.mark.parametrize("seed", dict.fromkeys([*range(FIRST, LAST + 1), *TIES]))
def test_prepare_and_the_gate_agree(seed):
    drawn, seen = Drawn(seed), Counter()
    view = drawn.view()
    for _ in range(JOBS):
        job = drawn.job()
        (option,) = view.options(job, kind_of(job), "own")
        errors = [found.rule for found in errors_in(option.findings)]
        if errors != ["gang-pod-fits-node"]:  # The gate leaves that to the scheduler.
            assert errors == ["gang-fits-queue"] * (not is_let_in(drawn, option)), option.job
            seen[option.fits] += 1
    assert seen.total() > JOBS // 2
