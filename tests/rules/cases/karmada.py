from tests.rules.cases.case import VOLCANO, on
from tests.support import clusters as c
from tests.support.clusters import GPU, deployment, interpreter, pod, propagation

JOB, RAY = c.pytorch(), c.ray()
case, other = on([*VOLCANO, JOB, propagation(JOB)]), on(VOLCANO)

AGGREGATED = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}
COMPONENTS = "--feature-gates=MultiplePodTemplatesScheduling=true"
MOUNTS = pod(volumes=[{"name": "code", "configMap": {"name": "code"}}])
REVISES = interpreter(JOB, replicaRevision="function ReviseReplica(obj, n) return obj end")
RETAINS = "function Retain(desired, observed) return desired end"
SCALED = c.ray(workers={"maxReplicas": 8}, enableInTreeAutoscaling=True)


def manager(*args):
    return deployment("karmada/karmada-controller-manager:v1.18.2", *args)


def scheduler(*args):
    return deployment("karmada/karmada-scheduler:v1.18.2", COMPONENTS, *args)


def cluster(*resources):
    models = [{"ranges": [{"name": name} for name in resources]}]
    return c.obj("cluster.karmada.io/v1alpha1", "Cluster", "east", spec={"resourceModels": models})


def placed(**placement):
    return propagation(JOB, placement)


def failing_over(job, **application):
    return propagation(job, failover={"application": {"purgeMode": "Directly"} | application})


def health(body):
    return interpreter(JOB, healthInterpretation=f"function InterpretHealth(obj)\n{body}\nend")


CASES = [
    case(
        "karmada-gang-single-cluster",
        "error",
        placed(spreadConstraints=None, replicaScheduling=AGGREGATED),
        placed(),
    ),
    case(
        "karmada-gang-single-cluster",
        "warning",
        placed(spreadConstraints=None),
        placed(spreadConstraints=None, clusterAffinity={"exclude": ["west"]}),
    ),
    other(
        "karmada-gang-single-cluster",
        "warning",
        propagation(RAY, {"spreadConstraints": None}),
        propagation(c.karpenter(), {"spreadConstraints": None}),
    ),
    case(
        "karmada-spread-ignored",
        "error",
        placed(replicaScheduling={"replicaSchedulingType": None}),
        placed(replicaScheduling=None),
    ),
    case(
        "karmada-max-groups-missing",
        "error",
        placed(spreadConstraints=[{"minGroups": 1}]),
        placed(spreadConstraints=[{"maxGroups": 1}]),
    ),
    case(
        "karmada-capacity-on-karpenter",
        "error",
        [],
        [c.pool(replicas=8), c.karpenter("StaticCapacity=true")],
        placed(replicaScheduling=AGGREGATED),
    ),
    case(
        "karmada-models-hide-gpus",
        "warning",
        scheduler(),
        scheduler("--feature-gates=CustomizedClusterResourceModeling=false"),
    ),
    case("karmada-models-hide-gpus", "warning", cluster("cpu", "memory"), cluster("cpu", GPU)),
    case("karmada-components-gate-off", "warning", manager(), manager(COMPONENTS)),
    case(
        "karmada-components-gate-off",
        "warning",
        [],
        interpreter(JOB, replicaResource="function GetReplicas(o) return 1 end"),
        manager(),
    ),
    case("karmada-revise-with-components", "error", REVISES, [], manager(COMPONENTS)),
    other(
        "karmada-interpreter-missing",
        "warning",
        [c.mpi("v1"), propagation(c.mpi("v1"))],
        [c.mpi(), propagation(c.mpi())],
        c.volcano_config("allocate"),
    ),
    case(
        "karmada-deps-not-propagated",
        "warning",
        [],
        propagation(JOB, propagateDeps=True),
        c.pytorch(template=MOUNTS),
    ),
    case(
        "karmada-deps-not-propagated",
        "warning",
        manager(f"{COMPONENTS},PropagateDeps=false"),
        manager(COMPONENTS),
        [c.pytorch(template=MOUNTS), propagation(JOB, propagateDeps=True)],
    ),
    other(
        "karmada-deps-not-propagated",
        "warning",
        c.ray(workers={"template": MOUNTS}),
        RAY,
        propagation(RAY, propagateDeps=True),
    ),
    case("karmada-ttl-reruns", "warning", c.pytorch(runPolicy={"ttlSecondsAfterFinished": 0}), JOB),
    other(
        "karmada-autoscaler-retain",
        "warning",
        [],
        interpreter(RAY, retention=RETAINS),
        [SCALED, propagation(RAY)],
    ),
    case(
        "karmada-failover-double-run",
        "warning",
        failing_over(JOB, purgeMode=None),
        failing_over(JOB),
    ),
    other(
        "karmada-failover-too-eager",
        "warning",
        failing_over(RAY),
        failing_over(RAY, decisionConditions={"tolerationSeconds": 600}),
        RAY,
    ),
    other(
        "karmada-volcano-task-min",
        "warning",
        c.vcjob(),
        c.vcjob(task={"minAvailable": 4}),
        propagation(c.vcjob()),
    ),
    other(
        "karmada-component-name",
        "error",
        c.ray(workers={"groupName": "g" * 33}),
        c.ray(workers={"groupName": "g" * 32}),
        [propagation(RAY), manager(COMPONENTS)],
    ),
    case(
        "karmada-interpreter-conflict",
        "error",
        interpreter(JOB, "second", retention=RETAINS),
        interpreter(RAY, "second", retention=RETAINS),
        interpreter(JOB, retention=RETAINS),
    ),
    case(
        "karmada-lua-unsupported",
        "error",
        interpreter(JOB, retention=RETAINS.replace("Retain", "retain")),
        interpreter(JOB, retention=RETAINS),
    ),
    case(
        "karmada-lua-unsupported",
        "error",
        health("return obj.kind:gsub('a', 'b') == ''"),
        health("-- no :gsub() here\nreturn obj.kind == 'string.gsub(x)'"),
    ),
    case(
        "karmada-lua-unsupported",
        "error",
        health("return load('x')"),
        health("local function load(x) return true end\nreturn load('x')"),
    ),
    case(
        "karmada-lua-unsupported",
        "error",
        health("return kube.resourceAdd() == ''"),
        health("local kube = require('kube')\nreturn kube.resourceAdd() == os.time()"),
    ),
]
