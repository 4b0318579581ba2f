"""Operators, and the settings of their own kinds."""

import re

from tests.rules.advice.edits import (
    assign,
    create,
    drop,
    given,
    leaves,
    on,
    put,
    rewrite,
    take_out,
    then,
)
from tests.rules.advice.plain import SET, remove_it, run_with
from tests.rules.advice.scenes import in_cluster
from tests.rules.cases.case import KAI, VOLCANO
from tests.rules.cases.gangs import TRAINING, WHOLE
from tests.support import clusters as c

WIRED = "--gang-scheduler-name=volcano"
WORKERS = "**.workerGroupSpecs.0"


def run_only_with(reader):
    then(take_out("-scheduler"), take_out("--gang-"), run_with("<flag>"))(reader)


def as_cluster(reader):
    (job,) = reader.chosen
    job |= {"kind": "RayCluster", "spec": job["spec"]["rayClusterSpec"]}
    leaves("gang-has-group")(reader)


def install_hooks(reader):
    kind, name = re.match(r"needs the (\w+) (\S+),", reader.fault.problem).groups()
    create(c.obj("v1", kind, name, "system"))(reader)


def ask_for_fewer(reader):
    job = reader.chosen[0]
    assign("entrypointNumGpus" if job["kind"] == "RayJob" else "num_gpus", 1)(reader)


ADVICE = {
    "operator-flags-valid": {
        "remove the flag, and mark the jobs' pod templates instead": take_out("--gang-scheduler"),
        "keep only the second; in the chart, batchScheduler.name": take_out("--enable-batch"),
    },
    "operator-gang-scheduler": {
        "run it with <flag>, and no other such flag": run_only_with,
        "remove <flag>": take_out("<flag>"),
    },
    "gang-has-controllers": {
        "install it": create(c.deployment(TRAINING, WIRED)),
        "add the namespace to those that <object> watches": on("<object>", take_out("--namespace")),
    },
    "kai-replicas-explicit": {
        "write them out": lambda reader: put(".".join([*reader.fault.path, "replicas"]), 1)(reader),
        "remove the role": drop("Worker"),
    },
    "elastic-can-grow": {
        "set Worker's replicas to <n>": then(
            put("**.Worker.replicas", "<n>"), leaves("elastic-min-unset")
        )
    },
    "rayjob-mode-unsupported": {
        "set <field> to <value>, and remove <key>": then(SET, drop("<key>")),
        "use a RayCluster": as_cluster,
        "upgrade <object> to 1.6 or later": on("<object>", rewrite("v1.5.0", "v1.6.0")),
        "give it a rayClusterSpec instead": then(
            drop("clusterSelector"), put("spec.rayClusterSpec", c.ray_spec())
        ),
    },
    "ray-spec-valid": {
        "use <mode>": put("spec.submissionMode", "<mode>"),
        "remove one of them": [drop("shutdownAfterJobFinishes"), drop("deletionStrategy")],
        "set that to true": put("spec.shutdownAfterJobFinishes", True),
        "remove this": then(remove_it, leaves("rayjob-keeps-cluster")),
    },
    "ray-group-can-grow": {
        "set that group's <key> to <n>": put(f"{WORKERS}.<key>", "<n>"),
        "raise <field>": assign("<field>", 6),
        "set <field> to <value>": then(SET, leaves("ray-autoscale-head-only")),
    },
    "ray-demand-fits-groups": {
        "give the pods of a worker group <n> <name>": then(
            given(create(c.pool(types=["g5.12xlarge"], limits=None))),
            put(
                f"{WORKERS}.template.spec.containers.0.resources",
                {k: {"<name>": "<n>"} for k in ("requests", "limits")},
            ),
        ),
        "ask for fewer": ask_for_fewer,
        "raise maxReplicas of gpu by <n>": put(
            f"{WORKERS}.maxReplicas", lambda reader: 6 + reader.fill("<n>")
        ),
        "ask for fewer replicas": assign("max_replicas", 12),
    },
    "rayjob-keeps-cluster": {
        "give that outcome <policy>, after a while if you want to look at it": put(
            "**.onFailure.policy", "<policy>"
        ),
    },
    "ray-autoscale-head-only": {
        "set minReplicas to the workers that it cannot start without": put(
            f"{WORKERS}.minReplicas", 2
        ),
    },
    "kuberay-podgroup-leak": {"upgrade KubeRay to <version>": rewrite(r":v.*", ":v<version>.0")},
    "spark-allocation-can-scale": {"raise <field>": assign("<field>", 6)},
    "chart-hooks-run": {
        "install the chart as a Helm release, "
        "in Pulumi a helm.v3.Release, with its hooks": install_hooks,
    },
}

ELSEWHERE = c.deployment(TRAINING, WIRED, "--namespace=web")
NO_WORKERS = c.edited(
    c.pytorch(template=c.kai_pod()), "spec.pytorchReplicaSpecs.Worker.replicas", None
)
DELETES = {
    "deletionRules": [
        {"policy": "DeleteCluster", "condition": {"jobStatus": status}}
        for status in ("SUCCEEDED", "FAILED")
    ]
}
SCENES = [
    in_cluster("ray-spec-valid", [*VOLCANO, c.ray_job(deletionStrategy=DELETES)]),
    in_cluster(
        "ray-spec-valid",
        [*VOLCANO, c.ray_job(shutdownAfterJobFinishes=None, ttlSecondsAfterFinished=60)],
    ),
    in_cluster("rayjob-keeps-cluster", [*VOLCANO, c.ray_job(shutdownAfterJobFinishes=None)]),
    in_cluster("gang-has-controllers", [*VOLCANO, *WHOLE, c.pytorch(), ELSEWHERE], complete=True),
    in_cluster("kai-replicas-explicit", [*KAI, NO_WORKERS]),
]
