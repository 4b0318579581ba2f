"""Jobs that all differ, and a cluster for them, for the benchmark."""

import json
import random
from typing import Any

import yaml

GPU = "nvidia.com/gpu"
TEAMS = [f"team-{number}" for number in range(20)]

_Dumper = type("Dumper", (yaml.CSafeDumper,), {"ignore_aliases": lambda *_: True})


def as_yaml(objects: list[dict[str, Any]]) -> str:
    return str(yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False))


def cluster() -> list[dict[str, Any]]:
    """A pool of one GPU type, a pool of hundreds of CPU types, and a queue for each team."""
    families = {"key": "karpenter.k8s.aws/instance-category", "values": ["c", "m", "r"]}
    h100 = {"key": "node.kubernetes.io/instance-type", "values": ["p5.48xlarge"]}
    quota = {"cpu": 4000, "memory": "40Ti", GPU: 128}
    budget = {"capability": quota, "deserved": quota, "guarantee": {"resource": quota}}
    plugins = [{"name": name} for name in ("priority", "gang", "predicates", "capacity")]
    config = json.dumps({"actions": "enqueue, allocate", "tiers": [{"plugins": plugins}]})
    return [
        _pool("cpu", families, {"cpu": 10_000}),
        _pool("gpu", h100, {GPU: 2560}),
        _object("v1", "ConfigMap", "volcano-scheduler")
        | {"data": {"volcano-scheduler.conf": config}},
        *(_object("scheduling.volcano.sh/v1beta1", "Queue", team, budget) for team in TEAMS),
    ]


def jobs(count: int) -> list[dict[str, Any]]:
    """Four kinds in turn, of random sizes. Some have faults, so that lines are looked for too."""
    chance = random.Random(0)
    makers = (_pytorch, _volcano, _ray, _mpi)
    made = []
    for number in range(count):
        team = chance.choice(TEAMS)
        api_version, kind, spec = makers[number % len(makers)](chance, team)
        job = _object(api_version, kind, f"job-{number}", spec)
        job["metadata"] |= {"namespace": team, "labels": {"volcano.sh/queue-name": team}}
        made.append(job)
    return made


def _pytorch(chance: random.Random, team: str) -> tuple[str, str, dict[str, Any]]:
    pod = _template(chance, "pytorch", chance.choice([1, 2, 4, 8]))
    roles = {
        "Master": {"replicas": 1, "template": pod},
        "Worker": {"replicas": chance.randint(1, 17), "template": pod},
    }
    return (
        "kubeflow.org/v1",
        "PyTorchJob",
        {"runPolicy": _run_policy(team), "pytorchReplicaSpecs": roles},
    )


def _mpi(chance: random.Random, team: str) -> tuple[str, str, dict[str, Any]]:
    roles = {
        "Launcher": {"replicas": 1, "template": _template(chance, "mpi", 0)},
        "Worker": {"replicas": chance.randint(2, 17), "template": _template(chance, "mpi", 8)},
    }
    return (
        "kubeflow.org/v2beta1",
        "MPIJob",
        {"runPolicy": _run_policy(team), "mpiReplicaSpecs": roles},
    )


def _volcano(chance: random.Random, team: str) -> tuple[str, str, dict[str, Any]]:
    tasks = [
        {"name": "ps", "replicas": chance.randint(1, 4), "template": _template(chance, "ps", 0)},
        {
            "name": "worker",
            "replicas": chance.randint(1, 30),
            "template": _template(chance, "w", 4),
        },
    ]
    return "batch.volcano.sh/v1alpha1", "Job", {"queue": team, "tasks": tasks}


def _ray(chance: random.Random, _: str) -> tuple[str, str, dict[str, Any]]:
    workers = {
        "groupName": "gpu",
        "replicas": chance.randint(1, 17),
        "template": _template(chance, "ray", 8),
    }
    head = {"template": _template(chance, "ray", 0)}
    return "ray.io/v1", "RayCluster", {"headGroupSpec": head, "workerGroupSpecs": [workers]}


def _run_policy(team: str) -> dict[str, Any]:
    return {"cleanPodPolicy": "Running", "schedulingPolicy": {"queue": team}}


def _template(chance: random.Random, name: str, gpus: int) -> dict[str, Any]:
    share = max(gpus, 1)
    size = {
        "cpu": f"{chance.randint(500, 24_000) * share}m",
        "memory": f"{chance.randint(1, 200_000) * share}Mi",
    }
    size |= {GPU: str(gpus)} if gpus else {}
    container = {
        "name": name,
        "image": f"trainer:{chance.randint(1, 999)}",
        "args": [f"--seed={chance.random()}"],
        "resources": {"requests": size, "limits": size},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }
    is_marked = chance.random() < 0.95
    pod = {
        "nodeSelector": {"pool": "gpu" if gpus else "cpu"},
        "tolerations": [{"key": "pool", "operator": "Exists", "effect": "NoSchedule"}],
        "containers": [container],
        "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
    }
    annotations = {"karpenter.sh/do-not-disrupt": "true"} if is_marked else {}
    return {"metadata": {"annotations": annotations}, "spec": pod}


def _pool(name: str, types: dict[str, Any], limits: dict[str, int]) -> dict[str, Any]:
    on_demand = {"key": "karpenter.sh/capacity-type", "values": ["on-demand"]}
    node = {
        "expireAfter": "Never",
        "taints": [{"key": "pool", "value": name, "effect": "NoSchedule"}],
        "requirements": [one | {"operator": "In"} for one in (types, on_demand)],
    }
    spec = {
        "limits": limits,
        "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "10m"},
        "template": {"metadata": {"labels": {"pool": name}}, "spec": node},
    }
    return _object("karpenter.sh/v1", "NodePool", name, spec)


def _object(api_version: str, kind: str, name: str, spec: Any = None) -> dict[str, Any]:
    header = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}
    return header | ({"spec": spec} if spec else {})
