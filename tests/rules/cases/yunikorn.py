from tests.rules.cases.case import YUNIKORN, on
from tests.support import clusters as c
from tests.support.clusters import GPU, HARD, PROTECTED, SIZE, YK, deployment, yunikorn_pod
from tests.support.clusters import yunikorn_config as config


def gang(name="train", **options):
    return c.job(yunikorn_pod(**options), name=name)


def ray(timeout=604800, labels=None, **options):
    parameters = {f"{YK}schedulingPolicyParameters": HARD.replace("1800", str(timeout))}
    marks = {
        "ray.io/gang-scheduling-enabled": "true",
        f"{YK}app-id": "ray-1",
        f"{YK}queue": "training",
    }
    return c.ray(marks | (labels or {}), annotations=PROTECTED | parameters, **options)


def spark(timeout=1800, **spec):
    annotations = {f"{YK}schedulingPolicyParameters": f"placeholderTimeoutInSeconds={timeout}"}
    return c.spark(batchScheduler="yunikorn", driver={"annotations": annotations}, **spec)


def each_user(gpus):
    return config({"limits": [{"limit": "all", "users": ["*"], "maxresources": {GPU: gpus}}]})


def quota(gpus):
    return c.obj("v1", "ResourceQuota", "ml", "ml", spec={"hard": {f"requests.{GPU}": gpus}})


def most(**amounts):
    return config({"resources": {"max": amounts}})


def properties(key, value):
    return {"properties": {key: value}}


case, empty = on([*YUNIKORN, gang()]), on(YUNIKORN)

WEBHOOK = deployment("apache/yunikorn:admission-1.9.0", namespace="yunikorn")
ONLY_ML = {"admissionController.filtering.processNamespaces": "^ml$"}
GUARANTEED = {"name": "web", "resources": {"guaranteed": {"vcore": 1}}}
REPACKS = c.pool(disruption={"consolidationPolicy": "WhenEmptyOrUnderutilized"})
BY_NAMESPACE = {"name": "tag", "value": "namespace", "create": True}
ON_VOLCANO = [c.vcjob(1, c.pod({"cpu": "1"}), name="other", queue="default")]

CASES = [
    case("yk-queues-valid", "error", config({"maxApplications": 1}), config()),
    case("yk-queues-valid", "error", most(memory="1.5Gi"), most(memory="1536Gi")),
    case("yk-queue-vcore", "warning", most(cpu=100), most(vcore=100)),
    empty("yk-queue-zero-max", "warning", most(**{GPU: 0}), most(**{GPU: 0, "memory": 1})),
    case("yk-binpacking", "warning", config(nodesortpolicy={"type": "fair"}), config()),
    case("yk-webhook-scope", "warning", config(), config(settings=ONLY_ML), WEBHOOK),
    case(
        "yk-webhook-scope",
        "error",
        config(settings=ONLY_ML),
        config(settings=dict.fromkeys(ONLY_ML, "^data$")),
        [WEBHOOK, *ON_VOLCANO],
    ),
    case(
        "chart-hooks-run",
        "warning",
        [],
        c.obj("v1", "ServiceAccount", "admin", "system"),
        deployment("apache/yunikorn:scheduler-1.9.0", serviceAccountName="admin"),
    ),
    case(
        "yk-gang-fifo",
        "error",
        config(root=properties("application.sort.policy", "fair")),
        config(
            properties("application.sort.policy", "fifo"),
            properties("application.sort.policy", "fair"),
        ),
    ),
    case("gang-fits-queue", "error", most(vcore=23), most(vcore=24)),
    case("gang-fits-queue", "error", gang(group={"minMember": 9}), gang(group={"minMember": 8})),
    case(
        "gang-queue-exists",
        "error",
        gang(labels={f"{YK}queue": "root.traning"}),
        gang(labels={f"{YK}queue": "Training"}),
    ),
    case("gang-queue-exists", "error", gang(labels={f"{YK}queue": "root"}), gang()),
    case(
        "gang-queue-exists",
        "error",
        config(root={"submitacl": None}),
        config({"submitacl": "nobody"}, {"submitacl": None}),
    ),
    case(
        "gang-queue-exists",
        "warning",
        gang(labels={f"{YK}queue": "typo"}),
        gang(),
        config(others=[{"name": "default"}]),
    ),
    case(
        "gang-queue-exists",
        "error",
        config(),
        config(
            root={"childtemplate": {"maxapplications": 1}},
            placementrules=[{"name": "provided"}, BY_NAMESPACE],
        ),
        gang(labels={f"{YK}queue": None}),
    ),
    case(
        "yk-gang-app-id",
        "warning",
        gang(labels={f"{YK}app-id": None}),
        gang(labels={f"{YK}app-id": None, "applicationId": "a"}),
    ),
    case(
        "yk-gang-app-id", "error", gang("second"), gang("second", labels={f"{YK}app-id": "run-2"})
    ),
    case("yk-task-groups-valid", "error", gang(groups="[{name: worker}]"), gang()),
    case("yk-task-groups-valid", "error", gang(group={"minResource": None}), gang()),
    empty("yk-task-groups-valid", "error", ray(workers={"minReplicas": None}), ray()),
    empty("gang-min-partial", "warning", ray(workers={"minReplicas": 3}), ray()),
    empty(
        "gang-has-group",
        "warning",
        ray(labels={"ray.io/gang-scheduling-enabled": None}),
        ray(labels={"ray.io/gang-scheduling-enabled": "false"}),
    ),
    case("yk-gang-every-template", "error", gang(member="workers"), gang()),
    empty(
        "yk-gang-every-template",
        "warning",
        c.pytorch(template=yunikorn_pod(), master=yunikorn_pod(parameters=None)),
        c.pytorch(template=yunikorn_pod()),
    ),
    case(
        "yk-min-resource-covers-pod",
        "error",
        gang(group={"minResource": {GPU: None}}),
        gang(group={"minResource": {"cpu": "7"}}),
    ),
    case(
        "yk-min-resource-covers-pod",
        "error",
        *(
            gang(
                initContainers=[{"restartPolicy": policy, "resources": {"requests": {"cpu": "1"}}}]
            )
            for policy in ("Always", None)
        ),
    ),
    empty(
        "yk-min-resource-covers-pod",
        "warning",
        ray(workers={"maxReplicas": 5}, enableInTreeAutoscaling=True),
        ray(),
    ),
    empty(
        "yk-spark-gpu", "warning", spark(executor={"gpu": {"name": GPU, "quantity": 1}}), spark()
    ),
    case(
        "yk-placeholder-placement",
        "error",
        gang(group={"tolerations": None}),
        gang(group={"tolerations": [{"operator": "Exists"}]}),
    ),
    case("yk-placeholder-placement", "warning", gang(group={"nodeSelector": None}), gang()),
    case(
        "yk-placeholder-do-not-disrupt",
        "warning",
        gang(),
        gang(group={"annotations": PROTECTED}),
        REPACKS,
    ),
    case("yk-placeholder-creatable", "error", gang(labels={f"{YK}app-id": "Run_1"}), gang()),
    case("yk-placeholder-creatable", "warning", quota(7), quota(8)),
    case("yk-gang-hard", "warning", gang(parameters=HARD.lower()), gang()),
    case(
        "yk-gang-hard",
        "warning",
        gang(parameters=None),
        gang(parameters="gangSchedulingStyle=Hard"),
    ),
    empty("yk-hard-recreated-pods", "warning", ray(3600), ray(86400)),
    on([*YUNIKORN, gang()], without=[c.FORGET])("yk-restart-guard", "warning", c.REVEAL, c.FORGET),
    case(
        "yk-timeout-covers-launch",
        "warning",
        *(gang(parameters=HARD.replace("1800", n)) for n in ("899", "900")),
    ),
    empty("yk-timeout-covers-launch", "warning", spark(900), spark(1200)),
    case("yk-gang-concurrency", "warning", config({"maxapplications": None}), config()),
    case(
        "yk-gang-concurrency",
        "warning",
        config({"maxapplications": 3}),
        config({"maxapplications": 2}),
    ),
    case("pool-limits-match-queues", "warning", c.pool(limits={GPU: 9}), c.pool(limits={GPU: 8})),
    case("queues-fit-pools", "warning", c.pool(limits={GPU: 7}), c.pool(limits={GPU: 8})),
    case(
        "yk-no-ask-backoff",
        "warning",
        *(config(properties("application.unschedasks.backoff", n)) for n in (3, 4)),
    ),
    case(
        "gang-preemption",
        "warning",
        config(others=[GUARANTEED]),
        config(others=[GUARANTEED], preemption={"enabled": False}),
    ),
    case(
        "gang-preemption",
        "warning",
        config(others=[GUARANTEED]),
        config(properties("preemption.policy", "disabled"), others=[GUARANTEED]),
    ),
    case("gang-pod-fits-node", "error", gang(group={"minResource": SIZE | {"cpu": "8"}}), gang()),
    on(YUNIKORN)("yk-task-groups-match-pods", "warning", gang(group={"minMember": 5}), gang()),
    on(YUNIKORN)("gang-fits-queue", "error", each_user(3), each_user(4), gang()),
    on(YUNIKORN)("gang-fits-queue", "error", config({"resources": {"max": {GPU: 3}}}), [], gang()),
]
