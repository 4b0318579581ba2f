"""Jobs that are placed, and cannot train."""

import re
from dataclasses import replace

from pulumi_batchml.core.kube.objects import mappings_in
from tests.rules.advice.edits import (
    assign,
    create,
    drop,
    in_pods,
    leaves,
    on,
    put,
    rewrite,
    set_flag,
    then,
)
from tests.rules.advice.plain import SET, in_containers, prepare
from tests.rules.advice.scenes import for_team
from tests.rules.cases import ranks as cases
from tests.support import clusters as c
from tests.support.builders import prepared, pytorch_job, templates


def in_roles(path, value):
    """The templates that the fix lists, of which a PyTorchJob has two."""

    def edit(reader):
        roles = reader.chosen[0]["spec"].get("pytorchReplicaSpecs")
        named = [roles[name] for name in reader.words["words"].split(" and ")] if roles else None
        in_pods(path, value)(replace(reader, chosen=named or reader.chosen))

    return edit


def give_flags(reader):
    job = reader.chosen[0]
    values = {"--nnodes": 4, "--node-rank": "$RANK", "--master-addr": "$MASTER_ADDR"}
    if job["kind"] == "PyTorchJob":
        values["--nnodes"] = 3
    for flag in reader.words["words"].split(", "):
        set_flag(flag, values[flag])(reader)


def as_many_pods(reader):
    """As torchrun waits for."""
    wanted = int(re.search(r"--nnodes=(\d+)", reader.fault.problem)[1])
    more = wanted - int(re.search(r"only (\d+) pods", reader.fault.problem)[1])
    keys = {"size"} if "size" in str(reader.chosen) else {"replicas", "parallelism", "completions"}
    for _, holder in mappings_in(reader.chosen):
        for key in holder.keys() & keys:
            holder[key] += more * (holder[key] > 1)


def set_host(reader):
    old = re.search(r"meet at ([^\s,]+),", reader.fault.problem)[1]
    if reader.words["setting"].startswith("--"):
        rewrite(rf"(<setting>=){re.escape(old)}", r"\1<host>")(reader)
    else:
        rewrite(f"^{old}$", "<host>")(reader)


def make_native(reader):
    for pod in reader.pods():
        containers = pod["spec"]["containers"]
        if containers[-1]["name"] == reader.words["name"]:
            pod["spec"]["initContainers"] = [containers.pop() | {"restartPolicy": "Always"}]


def make_master(reader):
    roles = reader.chosen[0]["spec"]["pytorchReplicaSpecs"]
    roles["Master"] = roles["Worker"] | {"replicas": 1}
    roles["Worker"]["replicas"] -= 1


def mount_memory(reader):
    in_roles("spec.volumes", [c.SHM])(reader)
    in_roles("spec.containers.0.volumeMounts", [{"name": "shm", "mountPath": "/dev/shm"}])(reader)


def agree(reader):
    """On the port or the id of the first role."""
    if "port" in reader.fault.problem:
        rewrite("^torchrun a", "torchrun --master-port=<value> a")(reader)
    else:
        set_flag("--rdzv-id", "<value>")(reader)


ADVICE = {
    "torchrun-nnodes-match": {"change the number of pods": as_many_pods},
    "gang-min-below-nnodes": {
        "pass it through batchml prepare": prepare,
        "set <field> to <value>": then(SET, leaves("elastic-policy-outranked")),
    },
    "torchrun-ranks-meet": {
        "give it <words>": give_flags,
        "remove --standalone and give it <words>": then(rewrite(" --standalone", ""), give_flags),
        "set --nnodes=1 if each pod is to train by itself": set_flag("--nnodes", 1),
    },
    "pytorch-workers-no-address": {
        "pass it through batchml prepare": prepare,
        "make one of them the Master": make_master,
    },
    "elastic-policy-outranked": {
        "pass it through batchml prepare": prepare,
        "remove --nnodes to make it elastic": then(
            set_flag("--nnodes", None), leaves("elastic-min-unset", "elastic-can-grow")
        ),
    },
    "mpi-slots-cover-ranks": {"start fewer ranks": then(rewrite("^32$", "4"), rewrite("^8$", "1"))},
    "host-network-dns": {
        "set dnsPolicy to <value> in the <words> pods": in_roles("spec.dnsPolicy", "<value>"),
    },
    "gang-shared-memory": {
        "mount an emptyDir with medium: Memory at /dev/shm in the <words> pods": mount_memory,
        "set medium: <value> on the volume shm in the gpu pods": put(
            "**.emptyDir.medium", "<value>"
        ),
        "remove the sizeLimit of the volume shm in the worker pods": drop("sizeLimit"),
        "set the sizeLimit of the volume shm below 24Gi in the worker pods": put(
            "**.sizeLimit", "23Gi"
        ),
    },
    "efa-image-lacks-plugin": {
        "use an image with libfabric and aws-ofi-nccl, such as one of AWS's Deep Learning "
        "Containers": in_containers(
            "image", "public.ecr.aws/deep-learning-containers/pytorch-training"
        ),
    },
    "torchrun-settings-agree": {
        "give each worker pod its own <flag>, as from its index": set_flag(
            "<flag>", "$JOB_COMPLETION_INDEX"
        ),
        "use <value> in <role> too": agree,
    },
    "elastic-etcd-has-host": {
        "set <key> there to your etcd": put("spec.elasticPolicy.<key>", "etcd.stores.svc"),
    },
    "elastic-policy-counts-pods": {
        "set <a> and <b> to <n> in <field>": put("<field>", {"<a>": "<n>", "<b>": "<n>"}),
        "set <a> to <n> in <field>": put("<field>.<a>", "<n>"),
    },
    "spark-task-fits-executor": {
        "set <key> with its vendor and discoveryScript": put("spec.sparkConf.<key>", "1"),
    },
    "trainer-finds-node": {
        "rename the container that trains to <name>": in_containers("name", "<name>"),
        "set the label <key>: <value> in the template.metadata of node": put(
            "**.replicatedJobs.0.template.metadata.labels.<key>", "<value>"
        ),
    },
    "rendezvous-address-resolves": {
        "set the host in <setting> to <host>": set_host,
        "set subdomain, and give the pods a headless Service of that name": in_pods(
            "spec.subdomain", "peers"
        ),
        "add a Service <name> with clusterIP: None that selects its pods": create(
            cases.service("<name>")
        ),
        "set the selector of <object> to <value>": on(
            "<object>", assign("spec.selector", "<value>")
        ),
        "add <key>: <value> to <field>": put("<field>.<key>", "<value>"),
    },
    "processes-match-gpus": {
        "lower the tensor and pipeline parallel sizes to a product of at most 4": rewrite(
            "pipeline-parallel-size 2", "pipeline-parallel-size 1"
        ),
    },
    "world-size-matches-pods": {
        "set WORLD_SIZE to <n>, with a process for each": rewrite("^8$", "<n>"),
        "run <new> in place of <old>": rewrite("^<old>$", "<new>"),
    },
    "gpu-job-scaled-by-cpu": {
        "remove <field>": then(assign("<field>", None), leaves("elastic-can-grow")),
        "replace the metric with one that measures the job's own work": put(
            "**.metrics", [cases.BY_QUEUE]
        ),
    },
    "mesh-sidecar-in-job": {
        "set the label <key> to <value> in the <words> pods": in_roles(
            "metadata.labels.<key>", "<value>"
        ),
        "set the annotation <key> to <value> in the <words> pods": in_roles(
            "metadata.annotations.<key>", "<value>"
        ),
    },
    "sidecar-never-ends": {
        "move <name> to initContainers with restartPolicy: Always, "
        "in the <words> pods": make_native,
    },
}


def elastic(**spec):
    job = pytorch_job(4)
    for pod in templates(job):
        pod["spec"]["containers"][0]["command"] = ["torchrun", "--nnodes=4", "train.py"]
    return job | {"spec": job["spec"] | spec}


def by_hand(job, path, value):
    """Changed after `prepare`."""
    return c.edited(prepared(job), path, value)


BOUNDS = {"minReplicas": 1, "maxReplicas": 4}
SCENES = [
    for_team(
        "gang-min-below-nnodes",
        by_hand(elastic(elasticPolicy=BOUNDS), "spec.runPolicy.schedulingPolicy.minAvailable", 1),
        is_prepared=True,
    ),
    for_team(
        "elastic-policy-outranked",
        by_hand(elastic(elasticPolicy=BOUNDS), "spec.elasticPolicy", BOUNDS),
        is_prepared=True,
    ),
    for_team(
        "pytorch-workers-no-address",
        by_hand(pytorch_job(3), "spec.pytorchReplicaSpecs.Master", None),
        is_prepared=True,
    ),
]
