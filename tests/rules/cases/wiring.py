"""Jobs that their operator, their account, the API server or their nodes let down."""

from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.core.kube.rbac import WRITE_VERBS, account_subjects, binding, role, rules_for
from tests.rules.cases.case import BARE, VOLCANO, on
from tests.support import clusters as c
from tests.support.clusters import deployment, edited, pod, pool

case, bare = on(VOLCANO), on(BARE)
WATCHES, MANAGES = "operator-watches-namespace", "spark-driver-manages-pods"
SPEC, OUTLASTS, FALLBACK = "job-spec-valid", "job-outlasts-node", "karmada-fallback-ignores-room"


def spark_operator(*args):
    return deployment("spark-operator/controller:2.5.2", "--enable-batch-scheduler", *args)


def training_operator(*args, **options):
    return deployment("training-operator:v1.9.4", "--gang-scheduler-name=volcano", *args, **options)


def at_home(namespace):
    home = {"fieldRef": {"fieldPath": "metadata.namespace"}}
    variable = {"name": "KUBEFLOW_NAMESPACE", "valueFrom": home}
    operator = training_operator(namespace=namespace)
    return edited(operator, "spec.template.spec.containers.0.env", [variable])


def kuberay(*namespaces):
    flags = (f"--watch-namespace={one}" for one in namespaces)
    return deployment("kuberay/operator:v1.7.0", "--batch-scheduler=volcano", *flags)


def labelled(**labels):
    return c.obj("v1", "Namespace", "ml", labels=labels)


def granted(resource="pods", verbs=WRITE_VERBS, home="ml", account="spark", name="driver"):
    own = role(name, rules_for({"": [resource]}, verbs), home)
    return [own, binding(name, own, account_subjects([("ml", account)]), home)]


DRIVER = c.spark(driver={"serviceAccount": "spark"})
BY_PROPERTY = c.spark(
    sparkConf={"spark.kubernetes.authenticate.driver.serviceAccountName": "spark"}
)
ALL_ACCOUNTS = [{"kind": "Group", "name": "system:serviceaccounts:ml"}]
EDITORS = binding("editors", role("edit", []), ALL_ACCOUNTS, "ml")
SELECTOR = spark_operator("--namespaces=a", "--namespace-selector=spark=on,env in (a, b),!off")


def plain(size=None, restart="Never", annotations=c.PROTECTED, placed=None, **spec):
    template = pod(size or {"cpu": "1"}, annotations, restartPolicy=restart, **placed or {})
    return c.obj("batch/v1", "Job", "etl", "ml", spec={"template": template, **spec})


def timed(job):
    spec = {"schedule": "@daily", "jobTemplate": {"spec": job["spec"]}}
    return c.obj("batch/v1", "CronJob", "etl", "ml", spec=spec)


def job_set(restart=None, **spec):
    job = c.replicated("worker", pod({"cpu": "1"}, restartPolicy=restart))
    jobs = [merge_patch(job, {"template": {"spec": spec}})]
    return c.obj("jobset.x-k8s.io/v1alpha2", "JobSet", "set", "ml", spec={"replicatedJobs": jobs})


def runtime(restart=None, **spec):
    job = c.replicated("node", c.node_pod(restartPolicy=restart), trains=True)
    return c.runtime(merge_patch(job, {"template": {"spec": spec}}))


def on_exit(action="FailJob", **codes):
    exits = {"operator": "In", "values": [1, 42]} | codes
    return {"podFailurePolicy": {"rules": [{"action": action, "onExitCodes": exits}]}}


INDEXED = {"completionMode": "Indexed"}
PER_INDEX = INDEXED | {"backoffLimitPerIndex": 1}
# Pairs of a Job that the API server refuses and one that it takes. A conformance test asks it.
JOBS = [
    (plain(**INDEXED, parallelism=1), plain(**INDEXED)),
    (timed(plain(**INDEXED)), timed(plain(**INDEXED, completions=1))),
    (plain(completionMode="indexed"), plain(completionMode="NonIndexed", parallelism=2)),
    (plain(restart=None), plain(restart="OnFailure")),
    (timed(plain(restart="Always")), timed(plain())),
    (plain(restart="OnFailure", **on_exit()), plain(**on_exit())),
    (plain(backoffLimitPerIndex=1), plain(**PER_INDEX)),
    (plain(successPolicy={"rules": [{"succeededCount": 1}]}), plain()),
    (plain(**INDEXED, maxFailedIndexes=1), plain(**PER_INDEX, maxFailedIndexes=1)),
    (
        plain(podReplacementPolicy="TerminatingOrFailed", **on_exit()),
        plain(podReplacementPolicy="TerminatingOrFailed"),
    ),
    (plain(**on_exit("FailIndex")), plain(**PER_INDEX, **on_exit("FailIndex"))),
    (plain(**on_exit(containerName="main")), plain(**on_exit(containerName="pytorch"))),
    (plain(**on_exit(values=[137, 1])), plain(**on_exit(values=[1, 137]))),
    (plain(**on_exit(values=[0, 1])), plain(**on_exit(operator="NotIn", values=[0, 1]))),
]

LARGE, HOUR = {"memory": "31Gi"}, 3600


def expiring(grace=None):
    frozen = {"budgets": [{"nodes": "0", "reasons": ["Drifted"]}]}
    return pool(node={"expireAfter": "6h", "terminationGracePeriod": grace}, disruption=frozen)


def lasting(seconds, **options):
    return plain(activeDeadlineSeconds=seconds, **options)


def gang_lasting(seconds):
    return c.pytorch(runPolicy={"activeDeadlineSeconds": seconds})


EAST, WEST = ({"affinityName": name, "clusterNames": [name]} for name in ("east", "west"))
AGGREGATED = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}
FAILOVER = {"cluster": {"purgeMode": "Directly"}}


def ordered(job, groups=(EAST, WEST), failover=None, **placement):
    own = {"clusterAffinity": None, "clusterAffinities": list(groups), **placement}
    return c.propagation(job, own, failover=failover)


CASES = [
    case(
        WATCHES,
        "warning",
        spark_operator("--namespaces=a"),
        spark_operator("--namespaces=ml", "--namespaces=a"),
        c.spark(),
    ),
    case(
        WATCHES,
        "warning",
        labelled(spark="on", env="c"),
        labelled(spark="on", env="b"),
        [c.spark(), SELECTOR],
    ),
    case(WATCHES, "warning", labelled(spark="on", env="a", off=""), [], [c.spark(), SELECTOR]),
    case(WATCHES, "warning", kuberay("ml", "a"), kuberay("a,ml"), c.ray()),
    case(WATCHES, "warning", at_home("kubeflow"), at_home("ml"), c.pytorch()),
    case(
        WATCHES,
        "warning",
        training_operator(env={"KUBEFLOW_NAMESPACE": "a"}),
        training_operator("--namespace=ml", env={"KUBEFLOW_NAMESPACE": "a"}),
        c.pytorch(),
    ),
    case(MANAGES, "warning", granted("services"), granted("*"), DRIVER),
    case(MANAGES, "warning", granted(verbs=["get"]), granted(verbs=["*"]), BY_PROPERTY),
    case(MANAGES, "warning", granted(home="other"), granted(home=None), DRIVER),
    case(MANAGES, "warning", granted("services"), granted("services")[1:], DRIVER),
    case(MANAGES, "warning", [], EDITORS, [DRIVER, *granted("services")]),
    case(
        MANAGES, "warning", granted("services", account="default"), granted("services"), c.spark()
    ),
    *(bare(SPEC, "error", bad, good) for bad, good in JOBS),
    bare(SPEC, "error", job_set(parallelism=1), job_set()),
    bare(
        SPEC, "error", job_set(parallelism=1), job_set(parallelism=1, completionMode="NonIndexed")
    ),
    bare(SPEC, "error", job_set(**on_exit()), job_set("Never", **on_exit())),
    case(SPEC, "error", runtime("Always"), runtime(parallelism=2)),
    case(SPEC, "error", runtime(**on_exit()), runtime("Never", **on_exit()), c.train_job()),
    bare("gang-pod-fits-node", "error", plain(LARGE), plain({"memory": "24Gi"})),
    bare(
        "gang-pod-fits-node",
        "error",
        timed(plain(LARGE)),
        timed(plain(LARGE, placed={"nodeSelector": None})),
    ),
    bare("gang-matches-pool", "error", plain(placed={"tolerations": None}), plain()),
    bare(OUTLASTS, "warning", lasting(7 * HOUR + 1), lasting(7 * HOUR), expiring("1h")),
    bare(OUTLASTS, "warning", lasting(7 * HOUR, annotations=None), lasting(7 * HOUR), expiring()),
    bare(
        OUTLASTS,
        "warning",
        job_set(activeDeadlineSeconds=9 * HOUR),
        job_set(activeDeadlineSeconds=HOUR),
        expiring("1h"),
    ),
    case("gang-pool-expiry", "warning", c.pytorch(), gang_lasting(9 * HOUR), expiring()),
    case(
        "gang-pool-expiry",
        "warning",
        c.pytorch(),
        c.pytorch(template=pod(activeDeadlineSeconds=HOUR)),
        expiring("1h"),
    ),
    bare(FALLBACK, "warning", ordered(plain()), ordered(plain(), replicaScheduling=AGGREGATED)),
    case(FALLBACK, "warning", ordered(c.ray()), ordered(c.ray(), failover=FAILOVER), c.ray()),
    bare(
        FALLBACK,
        "warning",
        ordered(plain(), [EAST | {"overflowAffinities": [WEST]}], replicaScheduling=None),
        ordered(plain(), [EAST]),
    ),
    bare(
        FALLBACK,
        "warning",
        ordered(plain(), spreadConstraints=None, replicaScheduling={"replicaSchedulingType": None}),
        ordered(c.karpenter()),
    ),
]
