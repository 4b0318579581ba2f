"""Pods that are placed, and whose launcher or Ray never gets going."""

from tests.rules.cases.case import VOLCANO, on
from tests.support import clusters as c
from tests.support.clusters import pod

case = on(VOLCANO)
KEY, SSHD = "mpi-ssh-key-usable", "mpi-workers-run-sshd"
VERSIONS, HEAD, STORE = "ray-versions-agree", "ray-head-has-memory", "ray-object-store-fits"
HOME = "/home/mpiuser/.ssh"
ROOT, USER, GROUP = {"runAsUser": 0}, {"runAsUser": 1000}, {"fsGroup": 1000}
MPIRUN, SERVER = ["mpirun", "python", "train.py"], ["/usr/sbin/sshd", "-De"]


def shell(script):
    return ["bash", "-c", script]


def launcher(context, command=MPIRUN):
    return pod({"cpu": "100m"}, container={"command": command}, securityContext=context)


def mpi_job(context=None, worker=None, command=MPIRUN, **spec):
    roles = {"Launcher": launcher(context, command), "Worker": worker or pod()}
    return c.mpi(mpiReplicaSpecs={k: {"template": one} for k, one in roles.items()}, **spec)


def serving(command, **container):
    return pod(container={"command": command, **container})


def volcano_job(plugins, context=None, command=SERVER):
    tasks = [
        {"name": "master", "replicas": 1, "template": launcher(context)},
        {"name": "worker", "replicas": 2, "template": serving(command)},
    ]
    return c.vcjob(tasks=tasks, plugins={"svc": [], **plugins})


def runtime(context=USER | GROUP, folder=HOME, node_trains=False, server=SERVER):
    def job(name, command, trains):
        container = {"name": "node", "command": command}
        return c.replicated(name, c.node_pod(container=container, securityContext=context), trains)

    policy = {"mpi": {"sshAuthMountPath": folder, "runLauncherAsNode": True}}
    jobs = job("launcher", MPIRUN, True), job("node", server, node_trains)
    return c.runtime(*jobs, mlPolicy=policy)


def ray(head="rayproject/ray:2.52.0", worker=None, memory="8Gi", store=None, **container):
    template = pod(container={"image": worker or head, **container})
    workers = {"template": template, "rayStartParams": store}
    return c.ray(
        head=pod({"cpu": "1", "memory": memory}, container={"image": head}), workers=workers
    )


def stores(size, **parameters):
    return {"object-store-memory": str(size), **parameters}


PY310 = "rayproject/ray:2.52.0-py310"
NO_DASHBOARD = ("spec.headGroupSpec.rayStartParams", {"include-dashboard": "false"})
LIMIT = 24 * 2**30

CASES = [
    case(KEY, "warning", mpi_job(ROOT | GROUP), mpi_job(ROOT, pod(securityContext=ROOT | GROUP))),
    case(KEY, "warning", mpi_job(GROUP), mpi_job(GROUP, sshAuthMountPath=HOME)),
    case(
        KEY,
        "warning",
        mpi_job(USER),
        mpi_job(USER, command=shell("cp /root/.ssh/id_rsa ~ && mpirun a")),
    ),
    case(KEY, "warning", *(mpi_job(one, sshAuthMountPath=HOME) for one in (ROOT, USER | GROUP))),
    case(KEY, "warning", mpi_job(ROOT, pod(securityContext=USER)), mpi_job(ROOT)),
    case(KEY, "warning", volcano_job({"mpi": []}, GROUP), volcano_job({}, GROUP)),
    case(
        KEY,
        "warning",
        volcano_job({"ssh": []}, USER),
        volcano_job({"ssh": ["--ssh-key-file-path", HOME]}, USER),
    ),
    *(
        case(KEY, "warning", bad, runtime(), c.train_job())
        for bad in (runtime(None, None), runtime(ROOT | GROUP), runtime(folder=None))
    ),
    case(KEY, "warning", runtime(USER), runtime(USER | {"runAsGroup": 0}), c.train_job()),
    *(
        case(SSHD, "warning", mpi_job(worker=serving(bad)), mpi_job(worker=good))
        for bad, good in (
            (["sleep", "infinity"], serving(None, args=["sleep", "infinity"])),
            (["python3", "train.py"], serving(["/opt/start", "python3", "train.py"])),
            (shell("cd /app; sleep 1d"), serving(shell("service ssh start; sleep 1d"))),
            (shell("while true; do sleep 9; done"), serving(shell("while true; do serve; done"))),
        )
    ),
    *(
        case(
            SSHD, "warning", volcano_job({one: []}, command=["sleep", "1d"]), volcano_job({one: []})
        )
        for one in ("mpi", "ssh")
    ),
    *(
        case(SSHD, "warning", runtime(node_trains=True), runtime(), c.train_job(trainer=given))
        for given in ({"command": MPIRUN}, {"args": ["train.py"]})
    ),
    case(
        SSHD,
        "warning",
        *(c.train_job(trainer={"command": one}) for one in (MPIRUN, ["./by-role"])),
        runtime(node_trains=True, server=None),
    ),
    case(SSHD, "warning", runtime(server=["sleep", "1d"]), runtime(), c.train_job()),
    case(
        VERSIONS,
        "error",
        *(ray(worker=f"mirror.example/rayproject/ray:{v}-gpu") for v in ("2.51.0", "2.52.0")),
    ),
    case(VERSIONS, "error", ray(PY310, "rayproject/ray:2.52.0-py311"), ray(worker=PY310)),
    case(VERSIONS, "warning", ray(worker="ours/ray2.51.0-vllm:1"), ray(worker="ours/array:2.51.0")),
    case(VERSIONS, "warning", ray(worker="rayproject/ray:2.9.0", args=["./upgrade"]), ray()),
    case(HEAD, "warning", ray(memory="2Gi"), ray(memory="3Gi")),
    case(HEAD, "warning", ray(memory="2G"), c.edited(ray(memory="2G"), *NO_DASHBOARD)),
    case(HEAD, "warning", *(ray("rayproject/ray:2.9.0", memory=one) for one in ("1Gi", "2G"))),
    case(HEAD, "warning", ray("ours", memory="512Mi"), ray("ours", memory="1Gi")),
    case(STORE, "error", ray(store=stores(LIMIT + 1)), ray(store=stores(LIMIT))),
    case(
        STORE,
        "warning",
        ray(store=stores(2 * LIMIT), securityContext={"privileged": True}),
        ray(store=stores(2 * LIMIT, **{"plasma-directory": "/mnt"})),
    ),
]
