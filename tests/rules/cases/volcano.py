from tests.rules.cases.case import VOLCANO, on
from tests.support import clusters as c
from tests.support.clusters import GPU, PROTECTED, deployment, pod, queue, vcjob, volcano_config

case = on([*VOLCANO, vcjob()])
unguarded = on(VOLCANO, without=[c.REVEAL, c.GATE])

ONLY_CAPPED = queue(guarantee=None, deserved=None)
HIERARCHY = volcano_config(plugins=["gang", {"name": "capacity", "enableHierarchy": True}])
STATIC = [c.pool(replicas=8, limits=None), c.karpenter("StaticCapacity=true")]
FEATURE = "--feature-gates=SchedulingGatesQueueAdmission=true"
GATED = c.ray(annotations=PROTECTED | {"scheduling.volcano.sh/queue-allocation-gate": "true"})
HOOK = c.obj("batch/v1", "Job", "volcano-admission-init", "system")


def root(*resources):
    capability = dict.fromkeys(["cpu", "memory", *resources], "1P")
    return c.obj(queue()["apiVersion"], "Queue", "root", spec={"capability": capability})


def scheduler(*args):
    return deployment("volcanosh/vc-scheduler:v1.15.1", *args)


def admission(*args):
    return deployment("volcanosh/vc-webhook-manager:v1.15.1", *args)


def plugins(*names):
    return volcano_config(plugins=names)


def annotated(name):
    return vcjob(template=pod(annotations=PROTECTED | {"scheduling.volcano.sh/queue-name": name}))


NO_ROOT = c.edited(root(), "spec", {})
MUTATES = admission(FEATURE, "--enabled-admission=/jobs/mutate,/pods/mutate", "--admission-conf=a")

CASES = [
    case(
        "scheduler-config-valid",
        "error",
        plugins("gang", "capacity", "overcommit"),
        volcano_config("allocate", ["gang", "overcommit"]),
    ),
    case("scheduler-config-valid", "error", [], STATIC, plugins("gang", "overcommit")),
    case(
        "scheduler-config-valid",
        "error",
        volcano_config("enqueue, alocate"),
        volcano_config("enqueue,allocate"),
    ),
    case("scheduler-config-valid", "error", plugins("capacity"), plugins("gang")),
    case("scheduler-config-valid", "error", plugins("gnag", "capacity"), []),
    case(
        "scheduler-config-valid",
        "warning",
        plugins("gang", "capacity", "binpak"),
        plugins("gang", "capacity", "binpack"),
    ),
    case(
        "scheduler-config-valid",
        "warning",
        plugins("gang", "capacity", "proportion"),
        plugins("gang", "proportion"),
    ),
    case(
        "scheduler-config-valid",
        "error",
        plugins("gang", "proportion", {"name": "drf", "enableHierarchy": True}),
        plugins("gang", "proportion", "drf"),
    ),
    case(
        "gang-preemption",
        "warning",
        [],
        queue(reclaimable=False),
        volcano_config("enqueue, allocate, reclaim"),
    ),
    case("queue-amounts-in-order", "error", queue(deserved={GPU: 9}), queue(deserved={GPU: 8})),
    case(
        "queue-scales-from-zero",
        "error",
        queue(guarantee={"resource": {GPU: 3}}),
        queue(guarantee={"resource": {GPU: 4}}),
    ),
    case("queue-scales-from-zero", "error", [], volcano_config("allocate, backfill"), ONLY_CAPPED),
    on(VOLCANO)("queue-scales-from-zero", "error", ONLY_CAPPED, queue(), c.pytorch()),
    on(VOLCANO)("queue-scales-from-zero", "error", ONLY_CAPPED, queue(), c.ray()),
    on(VOLCANO, [c.GATE])("queue-scales-from-zero", "warning", ONLY_CAPPED, queue(), c.ray()),
    on(VOLCANO)("root-lists-resources", "error", NO_ROOT, root(GPU), [HIERARCHY, c.ray()]),
    on(VOLCANO)("scheduler-config-valid", "error", plugins("gang", "overcommit"), [], c.ray()),
    case("gang-queue-ignored", "warning", annotated("other"), annotated("training")),
    unguarded(
        "queue-gate-complete",
        "warning",
        admission(FEATURE, "--enabled-admission=/pods/mutate"),
        MUTATES,
        [GATED, scheduler(FEATURE), HOOK, c.REVEAL],
    ),
    case("queue-scales-from-zero", "warning", vcjob(queue="default"), vcjob()),
    case("root-lists-resources", "error", root(), root(GPU), [HIERARCHY, ONLY_CAPPED]),
    case("root-lists-resources", "warning", [], root(GPU), [HIERARCHY, ONLY_CAPPED]),
    on(VOLCANO)(
        "root-lists-resources", "error", c.mpi("v1"), c.mpi("v2beta1"), [HIERARCHY, root(GPU)]
    ),
    unguarded("gang-partial-fit-guard", "warning", vcjob(2), vcjob(1)),
    unguarded("gang-partial-fit-guard", "warning", [], STATIC, vcjob()),
    unguarded(
        "gang-partial-fit-guard",
        "error",
        [],
        c.REVEAL,
        [vcjob(), scheduler(), c.daemon_set()],
        complete=True,
    ),
    unguarded("gang-queue-gate", "warning", c.ray(), GATED, c.REVEAL),
    unguarded(
        "queue-gate-complete",
        "error",
        scheduler(),
        scheduler(FEATURE),
        [GATED, MUTATES, HOOK, c.REVEAL],
    ),
    unguarded(
        "queue-gate-complete",
        "warning",
        admission(FEATURE),
        MUTATES,
        [GATED, scheduler(FEATURE), HOOK, c.REVEAL],
    ),
    case(
        "no-hard-topology",
        "warning",
        vcjob(networkTopology={"highestTierAllowed": 1}),
        vcjob(networkTopology={"mode": "soft"}),
    ),
    case("chart-hooks-run", "warning", [], HOOK, admission()),
    case(
        "chart-hooks-run",
        "warning",
        [],
        c.obj("v1", "Secret", "volcano-admission-secret", "system"),
        admission(),
    ),
    case(
        "gang-no-depends-on",
        "error",
        *(
            vcjob(
                minAvailable=n,
                tasks=[
                    {"name": "a", "replicas": 1, "template": pod()},
                    {"name": "b", "replicas": r, "template": pod(), "dependsOn": {"name": ["a"]}},
                ],
            )
            for n, r in ((2, 1), (1, 0))
        ),
    ),
]
