"""Seeded platforms, jobs and warm nodes, with sizes close to the edges of a node and a quota."""

import random
from dataclasses import dataclass

from pulumi_batchml.core.catalog.instance_types import catalog
from pulumi_batchml.core.catalog.offer import allocatable
from pulumi_batchml.core.kube.quantity import MIB
from pulumi_batchml.plan.render.node_classes import disks_of
from pulumi_batchml.spec.pool import PoolSpec
from tests.support import builders

TYPES = (
    *("p5.48xlarge", "p4d.24xlarge", "g6e.12xlarge", "g5.48xlarge", "g4dn.12xlarge", "g5.xlarge"),
    *("g5g.16xlarge", "m6i.4xlarge", "c7g.2xlarge"),
)
ROLES = {
    "PyTorchJob": ("Master", "Worker"),
    "TFJob": ("Chief", "Worker"),
    "XGBoostJob": ("Master", "Worker"),
    "Job": ("master", "worker"),
}


@dataclass(frozen=True)
class Drawn:
    """Its pool and its team both have its name, so that several can share a cluster."""

    name: str
    pool: dict
    team: dict
    quota: int
    job: dict
    warm: int


def draw(seed):
    dice, name = random.Random(seed), f"seed-{seed}"
    machine, quota = dice.choice(TYPES), dice.randint(1, 5)
    # No DaemonSet runs on a fake node.
    pool = {"instanceTypes": [machine], "maxNodes": quota, "idleTimeout": "1h"}
    pool["daemonSets"] = {"cpu": "0", "memory": "0", "pods": 0}
    if spare := dice.choice([0, 0, 1, 2]):
        pool |= {"maxNodes": quota + spare, "spareNodes": spare}
    team = {"quota": {name: quota}}
    if dice.random() < 0.25:
        pool["sharedBy"], team = [name], {}
    warm = dice.choice([0, dice.randint(0, quota), max(quota - 1, 0)])
    return Drawn(name, pool, team, quota, _job(dice, machine, quota), warm)


def _job(dice, machine, quota):
    kind, per_node = dice.choice(list(ROLES)), dice.choice([1, 1, 1, 2, 2, 3, 4])
    workers = max(dice.choice([quota * per_node - 1, dice.randint(1, quota * per_node)]), 1)
    size = _size(dice, machine, per_node)
    leader = _size(dice, machine, dice.choice([1, 2, 4])) if dice.random() < 0.35 else size
    pods = [(1, builders.template(**leader)), (workers, builders.template(**size))]
    if kind == "Job":
        job = builders.volcano_job(workers + 1)
        for task, (_, pod) in zip(job["spec"]["tasks"], pods, strict=True):
            task["template"] = pod
        return job
    roles = dict(zip(ROLES[kind], pods, strict=True))
    if kind == "TFJob" and size["gpus"]:  # These go to the helper pool.
        server = builders.template(0, {"cpu": str(dice.choice([1, 3, 5, 8])), "memory": "4Gi"})
        roles["PS"] = (dice.randint(1, 3), server)
    return builders.kubeflow_job(kind, roles)


def _size(dice, machine, per_node):
    """About that share of a node: exactly, with room to spare, or by one unit too much."""
    known = catalog()[machine]
    room = allocatable(known, disks_of(PoolSpec(instance_types=(machine,), max_nodes=1)))

    def share(whole):
        exact = whole // per_node
        return dice.choices([exact, max(exact // 3, 1), exact + 1], [4, 6, 1])[0]

    gpus = max(known.gpus // per_node, 1) + (dice.random() < 0.1) if known.gpus else 0
    requests = {"cpu": f"{share(room['cpu'])}m", "memory": f"{share(room['memory'] // MIB)}Mi"}
    return {"gpus": gpus, "requests": requests}
