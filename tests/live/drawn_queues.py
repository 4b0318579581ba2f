"""Draws Kueue's queues, cohorts and flavors, and a job that is close to what they allow."""

import random
from collections import Counter

from pulumi_batchml.core.kube.objects import without_none
from pulumi_batchml.core.kube.resources import EFA, GPU
from pulumi_batchml.integrations.kueue.keys import KUEUE_QUEUE, MIN_PARALLELISM
from tests.support.clusters import obj, one_of

SLICE, EXEMPT, STORAGE = "example.com/slice", "exempt.example.com/nic", "ephemeral-storage"
FRAMEWORKS = [
    "batch/job",
    "jobset.x-k8s.io/jobset",
    "ray.io/rayjob",
    "sparkoperator.k8s.io/sparkapplication",
    *(f"kubeflow.org/{kind}job" for kind in ("pytorch", "tf", "mpi")),
]
CONFIGS = [
    {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "integrations": {"frameworks": FRAMEWORKS},
        "resources": resources,
    }
    for resources in (
        {
            "excludeResourcePrefixes": ["exempt.example.com"],
            "transformations": [{"input": SLICE, "strategy": "Replace", "outputs": {GPU: "2"}}],
        },
        {
            "quotaCheckStrategy": "IgnoreUndeclared",
            "transformations": [{"input": SLICE, "outputs": {"cpu": "500m"}}],
        },
    )
]
TAINT = {"key": "reserved", "value": "yes", "effect": "NoSchedule"}


class Drawn:
    """`objects` are in the order in which they can be made, and `job` comes after them."""

    def __init__(self, seed):
        self.seed, self.name = seed, f"seed-{seed}"
        self.config = CONFIGS[seed % 4 == 3]
        self._random = random.Random(seed)
        self._version = f"kueue.x-k8s.io/{self._pick('v1beta1', 'v1beta2', 'v1beta2')}"
        self._demands = []
        self._scarce = self._pick(GPU, GPU, GPU, "cpu", "cpu", "memory", "pods")
        self.job = self._job()
        self.objects = [*self._namespace(), *self._queues()]

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _by_chance(self, chance, value=True):
        return value if self._random.random() < chance else None

    def _template(self, pods, container="main", gpus=None):
        gpus = self._pick(None, 0, 1, 1, 2, 4) if gpus is None else gpus
        cpus, memory = self._pick(1, 2, 3), self._pick(1, 2, 4)
        self._demands.append(
            Counter(
                {GPU: (gpus or 0) * pods, "cpu": cpus * pods, "memory": memory * pods, "pods": pods}
            )
        )
        size = {"cpu": cpus, "memory": f"{memory}Gi"}
        devices = {GPU: gpus} | {
            name: self._by_chance(chance, 1)
            for name, chance in ((EFA, 0.05), (SLICE, 0.1), (EXEMPT, 0.1))
        }
        resources = self._pick({"limits": size | devices}, {"requests": size, "limits": devices})
        helper = {"name": "helper", "image": "helper", "resources": {"requests": {"cpu": 2}}}
        zones = self._pick(one_of("zone", "b", "c"), one_of("zone", "a") | {"operator": "NotIn"})
        terms = [{"matchExpressions": [one]} for one in (zones, one_of("disk", "ssd"))]
        required = {"nodeSelectorTerms": terms[: self._pick(1, 1, 2)]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
        spec = {
            "restartPolicy": "Never",
            "containers": [{"name": container, "image": "trainer", "resources": resources}],
            "initContainers": self._by_chance(
                0.2, [helper | {"restartPolicy": self._pick(None, "Always")}]
            ),
            "nodeSelector": self._by_chance(
                0.15, self._pick({"zone": "a"}, {"zone": "b"}, {"disk": "ssd"})
            ),
            "affinity": self._by_chance(0.1, affinity),
            "tolerations": self._by_chance(0.4, [{"key": TAINT["key"], "operator": "Exists"}]),
        }
        return {"spec": spec}

    def _job(self):
        draw = self._pick(
            self._batch, self._kubeflow, self._kubeflow, self._jobset, self._ray, self._spark
        )
        api_version, kind, spec = draw(self._pick(1, 2, 3, 4, 6))
        self._queue_name = self._by_chance(0.15, "default") or "team"
        labels = {KUEUE_QUEUE: "team"} if self._queue_name == "team" else None
        is_partial = kind == "Job" and spec["parallelism"] > 2 and self._by_chance(0.4)
        notes = {MIN_PARALLELISM: "2"} if is_partial else None
        return without_none(obj(api_version, kind, "train", self.name, labels, notes, spec=spec))

    def _batch(self, pods):
        return "batch/v1", "Job", {"parallelism": pods, "template": self._template(pods)}

    def _kubeflow(self, pods):
        version, kind, key, container, first = self._pick(
            ("v1", "PyTorchJob", "pytorch", "pytorch", ["Master"]),
            ("v1", "TFJob", "tf", "tensorflow", ["PS", "Chief"]),
            ("v2beta1", "MPIJob", "mpi", "main", ["Launcher"]),
        )
        counts = {"Worker": pods} | dict.fromkeys(first, 1)
        roles = {
            role: {"replicas": count, "template": self._template(count, container)}
            for role, count in counts.items()
        }
        return f"kubeflow.org/{version}", kind, {f"{key}ReplicaSpecs": roles}

    def _jobset(self, pods):
        jobs = []
        for name, each in (("first", 1), ("second", pods), ("third", 2))[: self._pick(1, 2, 3)]:
            copies = self._pick(1, 1, 2)
            spec = {"parallelism": each, "completions": each}
            spec["template"] = self._template(each * copies)
            jobs.append({"name": name, "replicas": copies, "template": {"spec": spec}})
        return "jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": jobs}

    def _ray(self, pods):
        groups = []
        for name, count in (("first", pods), ("second", self._pick(0, 1)))[: self._pick(1, 2)]:
            hosts = self._pick(1, 1, 2)
            sizes = {"replicas": count, "numOfHosts": hosts, "maxReplicas": self._pick(4, 8)}
            groups.append({"groupName": name, "template": self._template(count * hosts), **sizes})
        cluster = {"headGroupSpec": {"template": self._template(1)}, "workerGroupSpecs": groups}
        for group in (cluster["headGroupSpec"], *groups):
            group["rayStartParams"] = self._by_chance(0.93, {})
        spec = {
            "entrypoint": "true",
            "suspend": self._by_chance(0.4),
            "submissionMode": self._pick(None, "SidecarMode", "HTTPMode"),
            "shutdownAfterJobFinishes": self._by_chance(0.92),
            "rayClusterSpec": cluster | {"enableInTreeAutoscaling": self._by_chance(0.05)},
        }
        return "ray.io/v1", "RayJob", spec

    def _spark(self, pods):
        def role(count, gpus):
            pod = self._template(count, gpus=gpus)["spec"]
            size = {name: amount // count for name, amount in self._demands[-1].items()}
            return {key: pod[key] for key in ("nodeSelector", "affinity", "tolerations")} | {
                "cores": 1,
                "coreRequest": self._by_chance(0.7, str(size["cpu"])),
                "memory": f"{size['memory']}g",
                "gpu": {"name": GPU, "quantity": gpus} if gpus else None,
            }

        spec = {
            "type": "Scala",
            "mode": self._by_chance(0.05, "client") or "cluster",
            "sparkVersion": "4.0.0",
            "mainApplicationFile": "local:///job.jar",
            "driver": role(1, 0),
            "executor": role(pods, self._pick(0, 1)) | {"instances": pods},
        }
        return "sparkoperator.k8s.io/v1beta2", "SparkApplication", spec

    def _namespace(self):
        yield obj("v1", "Namespace", self.name, labels={"team": self._by_chance(0.2, "b") or "a"})
        if self._by_chance(0.25):
            default = self._pick({"defaultRequest": {"cpu": 1}}, {"default": {STORAGE: "1Gi"}})
            limits = [{"type": "Container", **default}]
            yield obj("v1", "LimitRange", "defaults", self.name, spec={"limits": limits})

    def _amount(self, resource, parts):
        """What some of the job's roles take, give or take one, shared among `parts` holders."""
        amount = 100
        if resource == self._scarce:
            demands = [one[resource] for one in self._demands]
            whole = sum(self._pick(demands, demands, self._random.sample(demands, 1)))
            amount = max(-(-whole // parts) + self._pick(-1, 0, 0, 0, 1), 0)
        return amount

    def _groups(self, layout, parts, has_parent):
        def quota(resource):
            is_bounded = has_parent and resource == self._scarce
            nominal = self._amount(resource, parts)
            amounts = {
                "nominalQuota": nominal,
                "borrowingLimit": self._by_chance(0.35 * is_bounded, self._amount(resource, 2)),
                "lendingLimit": self._by_chance(
                    0.35 * is_bounded, self._random.randint(0, nominal)
                ),
            }
            unit = "Gi" * (resource in ("memory", STORAGE))
            return {"name": resource} | {
                k: f"{n}{unit}" for k, n in amounts.items() if n is not None
            }

        return [
            {
                "coveredResources": covered,
                "flavors": [
                    {"name": name, "resources": [*map(quota, covered)]} for name in flavors
                ],
            }
            for covered, flavors in layout
        ]

    def _queues(self):
        def named(word):
            return f"{self.name}-{word}"

        def kueue(kind, name, namespace=None, **spec):
            return without_none(obj(self._version, kind, name, namespace, spec=spec))

        common = ["cpu", "memory", *(["pods"] * (self._scarce == "pods"))]
        common += [STORAGE] * self._pick(0, 1)
        devices = [GPU, *([EFA] * self._pick(0, 1))]
        zones = "abc"[: self._pick(1, 2, 2, 3)]
        flavors = [named(zone) for zone in zones]
        layout = self._pick(
            [(common + devices, flavors)], [(common, [named("any")]), (devices, flavors)]
        )
        yield kueue("ResourceFlavor", named("any"))
        for zone in zones[self._by_chance(0.03, 1) :]:
            yield kueue(
                "ResourceFlavor",
                named(zone),
                nodeLabels=self._by_chance(0.8, {"zone": zone}),
                nodeTaints=self._by_chance(0.2, [TAINT]),
                tolerations=self._by_chance(0.3, [TAINT]),
            )

        depth = self._pick(0, 0, 1, 1, 2, 2, 3)
        cohorts = [named(f"cohort-{level}") for level in range(depth)]
        parts = self._pick(depth, depth + 1, depth + 2) if depth else 1
        in_cohort = "cohort" if self._version.endswith("1") else "cohortName"
        top = self._by_chance(0.04 * (depth > 1), named("cohort-0"))
        self.has_cycle = top is not None
        for level, (cohort, parent) in enumerate(zip(cohorts, [*cohorts[1:], top], strict=False)):
            if parent or self._by_chance(0.5):
                own = self._by_chance(0.6, self._groups(layout, parts, bool(parent)))
                yield kueue("Cohort", cohort, parentName=parent, resourceGroups=own)
            if self._by_chance(0.7):
                yield kueue(
                    "ClusterQueue",
                    named(f"lender-{level}"),
                    resourceGroups=self._groups(layout, parts, True),
                    stopPolicy=self._by_chance(0.15, "Hold"),
                    **{in_cohort: cohort},
                )

        groups = self._groups(layout, parts, bool(depth or self._by_chance(0.05)))
        if self._by_chance(0.02):
            groups[0]["flavors"][0]["resources"].reverse()
        checks = {"admissionChecks": [{"name": named("check"), "onFlavors": flavors}]}
        yield kueue(
            "ClusterQueue",
            self.name,
            resourceGroups=groups,
            namespaceSelector=self._by_chance(
                0.98, self._pick({}, {}, {}, {"matchLabels": {"team": "a"}})
            ),
            flavorFungibility=self._by_chance(0.3, {"whenCanBorrow": "TryNextFlavor"}),
            stopPolicy=self._by_chance(0.02, "HoldAndDrain"),
            admissionChecksStrategy=self._by_chance(0.02, checks),
            **{in_cohort: next(iter(cohorts), None)},
        )
        is_astray = self._queue_name == "team" and self._by_chance(0.02)
        yield kueue(
            "LocalQueue",
            named("astray") if is_astray else self._queue_name,
            "kube-public" if is_astray else self.name,
            clusterQueue=self._by_chance(0.02, named("gone")) or self.name,
            stopPolicy=self._by_chance(0.02, "Hold"),
        )
