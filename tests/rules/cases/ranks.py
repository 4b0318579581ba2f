"""Jobs that are placed and cannot train: their counts, addresses, memory and sidecars."""

from tests.rules.cases.case import BARE, VOLCANO, on
from tests.support import clusters as c
from tests.support.clusters import GPU, SHM, edited, pod, pytorch, vcjob

case, bare = on(VOLCANO), on(BARE)
FOUR_GPUS = {"cpu": "6", "memory": "24Gi", GPU: "4"}
LARGE = c.pool(types=["g5.12xlarge"])
STATIC = "torchrun --nnodes=4 --node-rank=$RANK --master-addr={} train.py"
C10D = "torchrun --nnodes=4 --rdzv-backend=c10d --rdzv-endpoint={} train.py"
INDEX = {"name": "RANK", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['index']"}}}


def running(script=None, size=c.SIZE, env=(), **spec):
    command = ["sh", "-c", script] if script else None
    return pod(size, container={"command": command, "env": list(env) or None}, **spec)


def variable(name, value):
    return {"name": name, "value": value}


def jobset(template, jobs=1, pods=4, **spec):
    job = {"spec": {"parallelism": pods, "completions": pods, "template": template}}
    spec = {"replicatedJobs": [{"name": "node", "replicas": jobs, "template": job}], **spec}
    return c.obj("jobset.x-k8s.io/v1alpha2", "JobSet", "train", "ml", spec=spec)


def lws(script, size=4):
    """Its second group is no part of the first one's run."""
    group = {"size": size, "workerTemplate": running(script)}
    spec = {"replicas": 2, "leaderWorkerTemplate": group}
    return c.obj("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "train", "ml", spec=spec)


def indexed(script=None, subdomain="peers", env=()):
    return edited(c.job(running(script, env=env, subdomain=subdomain)), "spec.completions", 4)


def service(name="peers", selector=None, **spec):
    spec = {"clusterIP": "None", "selector": selector or {"job-name": "train"}} | spec
    return c.obj("v1", "Service", name, "ml", spec=spec)


def master_and_workers(master, worker):
    tasks = [
        {"name": "master", "replicas": 1, "template": running(master)},
        {"name": "worker", "replicas": 3, "template": running(worker)},
    ]
    return vcjob(tasks=tasks, plugins={"svc": []})


def launching(script, **spec):
    launcher = {"template": running(script, {"cpu": "100m"})}
    return c.mpi(mpiReplicaSpecs={"Launcher": launcher}, **spec)


def namespace(labels=None, annotations=None):
    return c.obj("v1", "Namespace", "ml", None, labels, annotations)


def beside(sidecar, key="containers"):
    template = pod()
    template["spec"][key] = [*template["spec"].get(key, ()), {"name": "helper", **sidecar}]
    return template


def shm(**source):
    return vcjob(template=pod(shm=SHM | {"emptyDir": source}))


def elastic(**policy):
    return pytorch(template=running("torchrun train.py"), elasticPolicy=policy)


def scaled(metric):
    return pytorch(elasticPolicy={"minReplicas": 4, "maxReplicas": 8, "metrics": [metric]})


def spark(gpus=1, **amounts):
    conf = {f"spark.{who}.resource.gpu.amount": amount for who, amount in amounts.items()}
    options = {"resources": {GPU: 4}}
    executor = {"gpu": {"name": GPU, "quantity": gpus}}
    return c.spark(sparkConf=conf, executor=executor, batchSchedulerOptions=options)


def torch_runtime(script="torchrun train.py", trains=True, name="node", **jobset_spec):
    template = c.node_pod(container={"name": name, "command": script.split()})
    job = c.replicated("node", template, trains)
    return c.runtime(job, mlPolicy={"torch": {}}, template={"spec": jobset_spec})


BY_CPU = {"type": "Resource", "resource": {"name": "cpu"}}
BY_QUEUE = {"type": "External", "external": {"metric": {"name": "backlog"}}}
FIRST = {"job-name": "train", "batch.kubernetes.io/job-completion-index": "0"}
AT_MASTER = STATIC.format("train-master-0.train")
AT_LEADER = STATIC.format("$LWS_LEADER_ADDRESS").replace("$RANK", "$LWS_WORKER_INDEX")
PROXY = {"image": "gcr.io/cloud-sql-connectors/cloud-sql-proxy:2.14"}
ISTIO = "sidecar.istio.io/inject"
RESOLVES, COUNTS, MESH = (
    "rendezvous-address-resolves",
    "processes-match-gpus",
    "mesh-sidecar-in-job",
)


def autoscaler(*metrics):
    target = {"kind": "PyTorchJob", "name": "train"}
    spec = {"scaleTargetRef": target, "maxReplicas": 8, "metrics": list(metrics)}
    return c.obj("autoscaling/v2", "HorizontalPodAutoscaler", "train", "ml", spec=spec)


CASES = [
    case("gang-shared-memory", "warning", pytorch(template=pod(shm=None)), pytorch()),
    case(
        "gang-shared-memory",
        "warning",
        vcjob(1, running("torchrun train.py", shm=None)),
        vcjob(1, running("./render", shm=None)),
    ),
    case(
        "gang-shared-memory",
        "warning",
        vcjob(template=pod(shm=None)),
        vcjob(template=pod(shm=None, hostIPC=True)),
    ),
    case(
        "gang-shared-memory",
        "warning",
        c.ray(workers={"template": pod(shm=SHM | {"emptyDir": {}})}),
        edited(c.ray(), "spec.workerGroupSpecs.0.template", pod(shm=None)),
    ),
    *(
        case("gang-shared-memory", "warning", bad, shm(medium="Memory", sizeLimit="8Gi"))
        for bad in (shm(medium="Memory", sizeLimit=size) for size in ("64Mi", "32Gi"))
    ),
    case(
        "host-network-dns",
        "warning",
        vcjob(template=pod(hostNetwork=True, dnsPolicy="ClusterFirst")),
        vcjob(template=pod(hostNetwork=True)),
    ),
    case("host-network-dns", "warning", pytorch(template=pod(dnsPolicy="Default")), pytorch()),
    case(
        "host-network-dns",
        "warning",
        pytorch(master=pod(hostNetwork=True)),
        c.mpi(mpiReplicaSpecs={"Worker": {"template": pod(hostNetwork=True)}}),
    ),
    bare(
        "torchrun-nnodes-match",
        "error",
        jobset(running(C10D.format("train-node-0-0.train")), pods=3),
        jobset(running(C10D.format("$HOST")), jobs=2),
    ),
    bare("torchrun-nnodes-match", "error", lws(AT_LEADER, size=2), lws(AT_LEADER)),
    bare("torchrun-ranks-meet", "error", lws(STATIC.format("localhost")), lws(AT_LEADER)),
    bare(
        "torchrun-settings-agree",
        "error",
        lws(AT_LEADER.replace("$LWS_WORKER_INDEX", "0")),
        lws(AT_LEADER),
    ),
    case(
        "torchrun-ranks-meet",
        "error",
        master_and_workers(*[STATIC.format("localhost")] * 2),
        master_and_workers("torchrun --nnodes=4 --master-addr=localhost train.py", AT_MASTER),
    ),
    bare(
        "torchrun-ranks-meet",
        "warning",
        jobset(running("torchrun --standalone train.py")),
        jobset(running("torchrun --standalone --nnodes=1 train.py")),
    ),
    bare(
        "torchrun-settings-agree",
        "error",
        indexed(STATIC.format("train-0.peers").replace("$RANK", "0")),
        indexed(STATIC.format("train-0.peers")),
        service(),
    ),
    case(
        "torchrun-settings-agree",
        "error",
        pytorch(template=running("torchrun a.py"), master=running("torchrun --master-port=1 a.py")),
        pytorch(template=running("torchrun --master-port=1 a.py")),
    ),
    case(
        "torchrun-settings-agree",
        "error",
        master_and_workers(*(C10D.format(f"train-master-0.train --rdzv-id={n}") for n in "ab")),
        master_and_workers(*(C10D.format(f"train-master-0.train{p}") for p in ("", ":29400"))),
    ),
    *(
        bare(RESOLVES, "warning", bad, [indexed(C10D.format("train-0.peers.ml.svc")), service()])
        for bad in (
            [indexed(C10D.format("train-0")), service()],
            [indexed(C10D.format("train-0.others")), service()],
            [indexed(C10D.format("train-0.peers.default.svc")), service()],
            [indexed(C10D.format("old-0.peers")), service()],
            [indexed(C10D.format("peer")), service()],
            [indexed(C10D.format("peers")), service()],
            [indexed(C10D.format("train-0.peers"), subdomain=None), service()],
            [indexed(C10D.format("train-0.peers"))],
            [indexed(C10D.format("train-0.peers")), service(clusterIP=None)],
            [indexed(C10D.format("train-0.peers")), service(selector={"job-name": "old"})],
            [indexed(env=[variable("MASTER_ADDR", "localhost"), INDEX]), service()],
        )
    ),
    bare(
        RESOLVES,
        "warning",
        indexed(C10D.format("first:29500")),
        indexed(STATIC.format("first")),
        service("first", FIRST, clusterIP=None, ports=[{"port": 29500}]),
    ),
    bare(
        RESOLVES,
        "warning",
        indexed(STATIC.format("first --master-port=1234")),
        indexed(C10D.format("etcd.stores.svc:2379")),
        service("first", FIRST, clusterIP=None, ports=[{"port": 29500}]),
    ),
    bare(
        RESOLVES,
        "warning",
        jobset(running(C10D.format("$NAME-node-0-0.$NAME")), network={"enableDNSHostnames": False}),
        jobset(running(C10D.format("$NAME-node-0-0.$NAME"))),
    ),
    case(
        RESOLVES,
        "warning",
        edited(
            master_and_workers(AT_MASTER.replace("$RANK", "0"), AT_MASTER), "spec.plugins", None
        ),
        master_and_workers(AT_MASTER.replace("$RANK", "0"), AT_MASTER),
    ),
    case(
        RESOLVES,
        "warning",
        torch_runtime(network={"enableDNSHostnames": False}),
        torch_runtime(),
        c.train_job(),
    ),
    case(
        RESOLVES,
        "warning",
        elastic(minReplicas=4, rdzvHost="localhost"),
        elastic(minReplicas=4, rdzvHost="train-master-0"),
    ),
    case("elastic-policy-counts-pods", "warning", elastic(), elastic(minReplicas=4)),
    case("elastic-policy-counts-pods", "warning", elastic(minReplicas=5), elastic(maxReplicas=4)),
    case(
        "elastic-policy-standalone",
        "error",
        elastic(minReplicas=4, standalone=True),
        elastic(minReplicas=4, standalone=False),
    ),
    case(
        "elastic-etcd-has-host",
        "warning",
        elastic(minReplicas=4, rdzvBackend="etcd"),
        elastic(minReplicas=4, rdzvBackend="etcd", rdzvHost="etcd"),
    ),
    case("trainer-finds-node", "error", torch_runtime(name="main"), torch_runtime(), c.train_job()),
    case(
        "trainer-finds-node", "warning", torch_runtime(trains=False), torch_runtime(), c.train_job()
    ),
    case(COUNTS, "warning", pytorch(nprocPerNode="8"), pytorch(nprocPerNode="auto")),
    case(
        COUNTS,
        "warning",
        pytorch(template=running("torchrun --nproc_per_node 2 train.py"), nprocPerNode="1"),
        pytorch(template=running("torchrun --nproc_per_node 1 train.py"), nprocPerNode="2"),
    ),
    case(
        COUNTS,
        "warning",
        vcjob(1, running("torchrun train.py", FOUR_GPUS)),
        vcjob(1, running("torchrun train.py", FOUR_GPUS, [variable("PET_NPROC_PER_NODE", "4")])),
        LARGE,
    ),
    case(
        COUNTS,
        "warning",
        c.train_job(trainer={"numProcPerNode": 2}),
        c.train_job(trainer={"numProcPerNode": 1}),
        torch_runtime(),
    ),
    case(
        COUNTS,
        "warning",
        launching("mpirun -x NCCL_DEBUG -mca btl ^openib -np 8 python a.py", slotsPerWorker=2),
        launching("mpirun -x NCCL_DEBUG -mca btl ^openib -np 4 ./test -n 100", slotsPerWorker=2),
    ),
    case(
        COUNTS,
        "warning",
        pytorch(template=running("accelerate launch --num_machines 4 --num_processes 1 a.py")),
        pytorch(template=running("accelerate launch --num_machines 4 --num_processes 4 a.py")),
    ),
    case(
        COUNTS,
        "warning",
        vcjob(1, running("deepspeed --num_gpus=8 train.py")),
        vcjob(1, running("pip install deepspeed && deepspeed --num_gpus=1 train.py")),
    ),
    case(
        COUNTS,
        "warning",
        vcjob(template=running("vllm serve --tensor-parallel-size 4 --pipeline-parallel-size 2")),
        vcjob(template=running("vllm serve --tensor-parallel-size 2 --pipeline-parallel-size 2")),
    ),
    case(
        COUNTS,
        "warning",
        c.ray(workers={"rayStartParams": {"num-gpus": "8"}}),
        c.ray(workers={"rayStartParams": {"num-gpus": "0"}}),
    ),
    case(COUNTS, "warning", spark(executor="2"), spark(executor="1")),
    case(
        "spark-task-fits-executor",
        "error",
        spark(executor="1", task="2"),
        spark(executor="1", task="0.25"),
    ),
    case("spark-task-fits-executor", "warning", spark(task="1"), spark()),
    case(
        "world-size-matches-pods",
        "warning",
        vcjob(template=running(env=[variable("WORLD_SIZE", "8")])),
        vcjob(template=running(env=[variable("WORLD_SIZE", "4")])),
    ),
    case(
        "world-size-matches-pods",
        "warning",
        pytorch(template=running("accelerate launch --multi_gpu --num_machines=2 a.py")),
        pytorch(template=running(env=[variable("WORLD_SIZE", "8")])),
    ),
    case(
        "world-size-matches-pods",
        "warning",
        *(
            pytorch(2, pod(FOUR_GPUS, container={"command": [program, "a.py"]}), nprocPerNode="4")
            for program in ("python3", "torchrun")
        ),
        LARGE,
    ),
    case("gpu-job-scaled-by-cpu", "warning", scaled(BY_CPU), scaled(BY_QUEUE)),
    case("gpu-job-scaled-by-cpu", "warning", autoscaler(), autoscaler(BY_QUEUE), pytorch()),
    case(
        MESH,
        "warning",
        pytorch(master=pod(labels={ISTIO: "false"})),
        pytorch(template=pod(annotations=c.PROTECTED | {ISTIO: "false"})),
        namespace({"istio-injection": "enabled"}),
    ),
    case(
        MESH,
        "warning",
        vcjob(),
        vcjob(template=pod(annotations=c.PROTECTED | {"sidecar.istio.io/nativeSidecar": "true"})),
        namespace({"istio.io/rev": "1-24"}),
    ),
    case(
        MESH,
        "warning",
        namespace(),
        namespace({"istio-injection": "disabled"}),
        vcjob(template=pod(labels={ISTIO: "true"})),
    ),
    case(
        MESH,
        "warning",
        vcjob(1),
        vcjob(1, pod(hostNetwork=True)),
        namespace(annotations={"linkerd.io/inject": "enabled"}),
    ),
    case(
        "sidecar-never-ends",
        "warning",
        vcjob(template=beside(PROXY)),
        vcjob(template=beside(PROXY | {"restartPolicy": "Always"}, "initContainers")),
    ),
    case(
        "sidecar-never-ends",
        "warning",
        pytorch(master=beside({"command": ["tail", "-n+1", "-f", "/log"]})),
        pytorch(template=beside({"command": ["tail", "-n+1", "-f", "/log"]}), master=pod()),
    ),
]
