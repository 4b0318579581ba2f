import json

from tests.rules.cases.case import BARE, KAI, VOLCANO, on
from tests.support import clusters as c
from tests.support.clusters import EFA, GPU, PROTECTED, SIZE, deployment, pod, pytorch, ray, vcjob

case, kai, bare = on(VOLCANO), on(KAI), on(BARE)

TRAINING, KUBERAY = "kubeflow/training-operator:v1.9.4", "kuberay/operator:v1.7.0"
SPARK = "kubeflow/spark-operator/controller:2.5.2"
IN_GROUP = PROTECTED | {"scheduling.k8s.io/group-name": "train"}
COSCHEDULING = "scheduler-plugins-scheduler"
CO_GROUP = c.pod_group("scheduling.x-k8s.io/v1alpha1")
VOLCANO_GROUP = c.pod_group(queue="training")
ON_KAI = {"kai.scheduler/queue": "training"}
LAUNCHER = c.replicated("launcher", c.node_pod(size={"cpu": "100m"}))
NODES = c.replicated("node", c.node_pod(), trains=True)
USES_EFA = {"env": [{"name": "FI_PROVIDER", "value": "efa"}]}
ELASTIC = {"elasticPolicy": {"minReplicas": 2, "maxReplicas": 3}}
PROVISIONING = c.obj(
    "kueue.x-k8s.io/v1beta2",
    "AdmissionCheck",
    "nodes",
    spec={"controllerName": "kueue.x-k8s.io/provisioning-request"},
)
WHOLE = [deployment("volcanosh/vc-scheduler:v1.15.1"), c.daemon_set()]


def member(scheduler="volcano"):
    return c.job(pod(annotations=IN_GROUP, schedulerName=scheduler))


def co_member(scheduler=COSCHEDULING):
    return c.job(pod(labels={"scheduling.x-k8s.io/pod-group": "train"}, schedulerName=scheduler))


def profile(plugin):
    plugins = {"multiPoint": {"enabled": [{"name": plugin}]}}
    config = {
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": COSCHEDULING, "plugins": plugins}],
    }
    return c.obj("v1", "ConfigMap", "scheduler-config", data={"config.yaml": json.dumps(config)})


def kueue(timeout):
    text = f"apiVersion: config.kueue.x-k8s.io/v1beta2\nwaitForPodsReady: {{timeout: {timeout}}}"
    return c.obj("v1", "ConfigMap", "kueue-manager-config", data={"config.yaml": text})


def autoscaled(**workers):
    return ray(workers=workers, enableInTreeAutoscaling=True)


def dynamic(most):
    return c.spark(dynamicAllocation={"enabled": True, "maxExecutors": most})


def limits_only(**resources):
    return pod(container={"resources": {"requests": {GPU: None}} | resources})


def mpirun(*more, **spec):
    job = c.mpi(**spec)
    (main,) = job["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["containers"]
    main["command"] = ["mpirun", "--allow-run-as-root", "-np", "32", *more]
    return job


CASES = [
    case("gang-min-exceeds-replicas", "error", vcjob(minAvailable=5), vcjob(minAvailable=4)),
    bare(
        "gang-min-exceeds-replicas",
        "error",
        c.pod_group(CO_GROUP["apiVersion"], minMember=5),
        CO_GROUP,
        co_member(),
    ),
    case(
        "gang-leader-exists",
        "error",
        vcjob(plugins={"pytorch": []}),
        vcjob(plugins={"pytorch": ["--master=worker"]}),
    ),
    case("gang-min-partial", "warning", vcjob(minAvailable=3), vcjob(minAvailable=4)),
    case(
        "gang-min-partial",
        "warning",
        c.pod_group(queue="training", minMember=3),
        VOLCANO_GROUP,
        member(),
    ),
    case(
        "gang-pod-launches-node",
        "warning",
        vcjob(template=pod(resourceClaims=[{"name": "gpu"}])),
        vcjob(),
    ),
    case(
        "gang-priority-exists",
        "warning",
        vcjob(priorityClassName="urgnet"),
        vcjob(priorityClassName="elsewhere"),
        c.obj("scheduling.k8s.io/v1", "PriorityClass", "urgent"),
    ),
    case("mpi-slots-cover-ranks", "warning", mpirun(), mpirun(slotsPerWorker=8)),
    case("mpi-slots-cover-ranks", "warning", mpirun("-N", "8"), mpirun("--oversubscribe")),
    case(
        "gang-no-depends-on",
        "error",
        c.mpi(launcherCreationPolicy="WaitForWorkersReady"),
        c.mpi(
            launcherCreationPolicy="WaitForWorkersReady",
            runPolicy={"schedulingPolicy": {"minAvailable": 4}},
        ),
    ),
    case(
        "gang-no-depends-on",
        "error",
        c.runtime(NODES, LAUNCHER | {"dependsOn": [{"name": "node", "status": "Ready"}]}),
        c.runtime(NODES, LAUNCHER),
        c.train_job(),
    ),
    case(
        "gang-efa-requested",
        "warning",
        vcjob(template=pod(container=USES_EFA)),
        vcjob(template=pod(SIZE | {EFA: "1"}, container=USES_EFA)),
        [c.pool(types=["g5.8xlarge"]), c.volcano_config("allocate")],
    ),
    case("gang-scheduler-name", "error", member("volcan0"), member(), VOLCANO_GROUP),
    case("gang-scheduler-name", "error", member(None), member(), VOLCANO_GROUP),
    case(
        "gang-scheduler-name",
        "error",
        member(),
        member("batch"),
        [VOLCANO_GROUP, deployment("vc-scheduler:v1.15.1", "--scheduler-name=batch")],
    ),
    case(
        "gang-scheduler-name",
        "error",
        pytorch(master=pod(schedulerName="default-scheduler")),
        pytorch(master=pod(schedulerName="volcano")),
    ),
    case(
        "gang-scheduler-name",
        "error",
        c.runtime(c.replicated("node", c.node_pod(schedulerName=None), trains=True)),
        c.runtime(),
    ),
    bare("gang-scheduler-name", "warning", co_member(None), co_member(), CO_GROUP),
    case(
        "gang-has-group",
        "warning",
        c.job(pod(schedulerName="volcano")),
        c.job(pod(schedulerName="volcano"), pods=1),
    ),
    kai(
        "gang-has-group",
        "warning",
        c.job(c.kai_pod()),
        c.job(c.kai_pod(), annotations={"kai.scheduler/batch-min-member": "4"}),
    ),
    bare("gang-has-group", "warning", pytorch(policy={}), [], deployment(TRAINING)),
    bare(
        "gang-podgroup-exists",
        "warning",
        c.pod_group(CO_GROUP["apiVersion"], "other"),
        CO_GROUP,
        co_member(),
    ),
    case(
        "podgroup-name-clash",
        "error",
        c.mpi(),
        c.edited(c.mpi(), "metadata.namespace", "other"),
        pytorch(),
    ),
    case("gang-queue-exists", "warning", vcjob(queue="traning"), vcjob()),
    case("gang-queue-exists", "error", vcjob(queue="traning"), vcjob(), WHOLE, complete=True),
    case("gang-queue-exists", "error", c.queue("child", gpus=0, parent="training"), [], vcjob()),
    kai(
        "gang-queue-exists",
        "error",
        pytorch(template=c.kai_pod("all")),
        pytorch(template=c.kai_pod()),
        [c.kai_queue("all"), c.kai_queue(parent="all")],
    ),
    kai(
        "gang-fits-queue",
        "error",
        c.kai_queue("all", cpu=23_999),
        c.kai_queue("all", cpu=24_000),
        [pytorch(template=c.kai_pod()), c.kai_queue(parent="all")],
    ),
    case(
        "gang-fits-queue", "error", ray(workers={"numOfHosts": 3}), ray(workers={"numOfHosts": 2})
    ),
    case(
        "gang-fits-queue",
        "error",
        c.train_job(trainer={"numNodes": 9}),
        c.train_job(trainer={"numNodes": 8}),
        c.runtime(),
    ),
    bare(
        "gang-fits-queue",
        "error",
        *(
            c.obj("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "q", "ml", spec={"max": {GPU: n}})
            for n in (3, 4)
        ),
        [co_member(), CO_GROUP],
    ),
    on(VOLCANO, without=[c.GATE])(
        "gang-grows-past-queue", "warning", dynamic(32), [dynamic(32), c.GATE]
    ),
    kai(
        "gang-grows-past-queue",
        "warning",
        *(ray(ON_KAI, workers={"maxReplicas": n}, enableInTreeAutoscaling=True) for n in (None, 8)),
    ),
    kai(
        "kai-queue-limits-set",
        "error",
        c.kai_queue(memory=None),
        c.kai_queue(),
        pytorch(template=c.kai_pod()),
    ),
    kai("kai-queue-limits-set", "warning", c.kai_queue(cpu=None), c.kai_queue(cpu=0)),
    kai(
        "pool-limits-match-queues",
        "warning",
        c.pool(limits=None),
        c.pool(),
        pytorch(template=c.kai_pod()),
    ),
    kai(
        "kai-replicas-explicit",
        "error",
        c.edited(pytorch(template=c.kai_pod()), "spec.pytorchReplicaSpecs.Master.replicas", None),
        pytorch(template=c.kai_pod()),
    ),
    case(
        "operator-flags-valid",
        "error",
        deployment(TRAINING, "--gang-scheduler-name=yunikorn"),
        deployment(TRAINING, "--gang-scheduler-name", "volcano"),
    ),
    case(
        "operator-flags-valid",
        "error",
        deployment(KUBERAY, "--enable-batch-scheduler", "--batch-scheduler=volcano"),
        deployment(KUBERAY, "--enable-batch-scheduler=false", "--batch-scheduler=volcano"),
        ray(),
    ),
    case("operator-gang-scheduler", "error", deployment(TRAINING), [], pytorch()),
    case(
        "operator-watches-namespace",
        "warning",
        *(
            deployment(TRAINING, "--gang-scheduler-name=volcano", f"--namespace={name}")
            for name in ("other", "ml")
        ),
        pytorch(),
    ),
    case(
        "operator-gang-scheduler",
        "error",
        deployment("mpioperator/mpi-operator:0.8.0"),
        deployment("mpioperator/mpi-operator:0.8.0", "--gang-scheduling=volcano"),
        c.mpi(),
    ),
    case(
        "operator-gang-scheduler",
        "error",
        deployment(KUBERAY, "--batch-scheduler=yunikorn"),
        deployment(KUBERAY, "--enable-batch-scheduler"),
        ray(),
    ),
    case(
        "operator-gang-scheduler",
        "error",
        deployment(SPARK, "controller", "start"),
        deployment(SPARK, "controller", "--enable-batch-scheduler=true"),
        c.spark(),
    ),
    kai(
        "operator-gang-scheduler",
        "warning",
        deployment(TRAINING, "--gang-scheduler-name=volcano"),
        deployment(TRAINING),
        pytorch(template=c.kai_pod()),
    ),
    case(
        "gang-has-controllers",
        "error",
        [],
        deployment(TRAINING, "--gang-scheduler-name=volcano"),
        [pytorch(), *WHOLE],
        complete=True,
    ),
    case(
        "training-failed-job-holds-gpus",
        "warning",
        pytorch(runPolicy={"cleanPodPolicy": "None", "backoffLimit": 3}),
        pytorch(runPolicy={"cleanPodPolicy": "All", "backoffLimit": 3}),
    ),
    case(
        "elastic-min-unset",
        "warning",
        pytorch(**ELASTIC),
        pytorch(policy={"queue": "training", "minAvailable": 3}, **ELASTIC),
    ),
    case(
        "gang-priority-on-pod-only",
        "warning",
        pytorch(template=pod(priorityClassName="high")),
        pytorch(
            template=pod(priorityClassName="high"),
            policy={"queue": "training", "priorityClass": "high"},
        ),
    ),
    case(
        "gpu-in-requests",
        "warning",
        pytorch(template=limits_only()),
        pytorch(template=limits_only(requests=None)),
    ),
    case(
        "gpu-in-requests",
        "warning",
        vcjob(template=limits_only(requests=None)),
        ray(workers={"template": limits_only()}),
    ),
    case(
        "gang-reserves-its-size",
        "warning",
        c.spark(batchSchedulerOptions={"resources": None}),
        c.spark(),
    ),
    case(
        "gang-reserves-its-size",
        "warning",
        c.spark(executor={"gpu": {"name": GPU, "quantity": 1}}),
        c.spark(
            executor={"gpu": {"name": GPU, "quantity": 1}},
            batchSchedulerOptions={"resources": {GPU: 4}},
        ),
    ),
    kai(
        "rayjob-mode-unsupported",
        "error",
        c.ray_job(ON_KAI),
        c.ray_job(ON_KAI, submissionMode="SidecarMode", submitterPodTemplate=None),
    ),
    kai(
        "rayjob-mode-unsupported",
        "error",
        *(
            deployment(f"kuberay/operator:v1.{n}.0", "--batch-scheduler=kai-scheduler")
            for n in (5, 6)
        ),
        c.ray_job(ON_KAI, submissionMode="HTTPMode"),
    ),
    case(
        "rayjob-mode-unsupported",
        "error",
        c.ray_job(clusterSelector={"ray.io/cluster": "a"}, rayClusterSpec=None),
        c.ray_job(),
    ),
    bare(
        "rayjob-mode-unsupported",
        "error",
        c.ray_job({}),
        ray({"ray.io/gang-scheduling-enabled": "true"}),
        deployment(KUBERAY, "--batch-scheduler=scheduler-plugins"),
    ),
    case(
        "ray-spec-valid",
        "error",
        c.ray_job(submissionMode="SidecarMode"),
        c.ray_job(submissionMode="SidecarMode", submitterPodTemplate=None),
    ),
    case(
        "rayjob-keeps-cluster",
        "warning",
        *(
            c.ray_job(
                shutdownAfterJobFinishes=None,
                deletionStrategy={
                    "onSuccess": {"policy": "DeleteCluster"},
                    "onFailure": {"policy": f"Delete{what}"},
                },
            )
            for what in ("None", "Cluster")
        ),
    ),
    case(
        "ray-replicas-out-of-range",
        "warning",
        ray(workers={"replicas": 3}),
        ray(workers={"replicas": 3, "minReplicas": 3, "maxReplicas": 3}),
    ),
    case(
        "ray-autoscale-head-only",
        "warning",
        autoscaled(minReplicas=None),
        autoscaled(minReplicas=1),
    ),
    case(
        "kuberay-podgroup-leak",
        "warning",
        *(deployment(f"kuberay/operator:v1.{n}.1", "--batch-scheduler=volcano") for n in (6, 7)),
        c.ray_job(),
    ),
    case(
        "trainer-runtime-exists",
        "warning",
        c.train_job(runtimeRef={"name": "troch"}),
        c.train_job(),
        c.runtime(),
    ),
    bare(
        "scheduler-config-valid",
        "error",
        profile("CapacityScheduling"),
        profile("Coscheduling"),
        [co_member(), CO_GROUP],
    ),
    bare(
        "kueue-no-provisioning-request",
        "warning",
        [],
        deployment("autoscaling/cluster-autoscaler:v1.34.0"),
        PROVISIONING,
    ),
    bare("kueue-pods-ready-timeout", "warning", kueue("5m"), kueue("15m")),
    on(KAI)(
        "gang-scheduler-name",
        "error",
        c.pytorch(template=c.edited(c.kai_pod(), "spec.schedulerName", "kai-schedule"), policy={}),
        c.pytorch(template=c.kai_pod(), policy={}),
    ),
    on(VOLCANO)(
        "object-valid",
        "error",
        c.vcjob(task={"minAvailable": 5}, minAvailable=4),
        c.vcjob(task={"minAvailable": 4}, minAvailable=4),
    ),
    on([*VOLCANO, c.runtime()])(
        "object-valid",
        "error",
        c.train_job(trainer={"resourcesPerNode": {"limits": {c.GPU: 4}}}),
        c.train_job(trainer={"resourcesPerNode": {"limits": {c.GPU: 1}}}),
    ),
    bare(
        "operator-gang-scheduler",
        "warning",
        deployment("kuberay/operator:v1.5.1", "--enable-batch-scheduler"),
        deployment("kuberay/operator:v1.5.1", "--batch-scheduler=scheduler-plugins"),
        [ray({"ray.io/gang-scheduling-enabled": "true"}), profile("Coscheduling")],
    ),
]
