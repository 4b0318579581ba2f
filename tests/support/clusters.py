"""Pieces of a cluster that someone else built. Together and unchanged, they have no finding."""

import copy
import json

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.registry import run_rules
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import merge_patch

GPU, EFA = "nvidia.com/gpu", "vpc.amazonaws.com/efa"
ZONE, TYPE = "topology.kubernetes.io/zone", "node.kubernetes.io/instance-type"
CAPACITY = "karpenter.sh/capacity-type"
PROTECTED = {"karpenter.sh/do-not-disrupt": "true"}
TOLERATIONS = [{"key": "dedicated", "operator": "Exists"}]
SIZE = {"cpu": "6", "memory": "24Gi", GPU: "1"}
"""One pod for each g5.2xlarge."""
YK = "yunikorn.apache.org/"
HARD = "placeholderTimeoutInSeconds=1800 gangSchedulingStyle=Hard"


def snapshot_of(objects, complete=False):
    entries = [Entry(json.loads(json.dumps(obj))) for obj in objects]
    return Snapshot(entries, Complete.EVERYTHING if complete else Complete.NOTHING)


def findings_of(objects, complete=False):
    return run_rules(snapshot_of(objects, complete))


def obj(api_version, kind, name, namespace=None, labels=None, annotations=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return merge_patch(
        {}, {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
    )


def edited(original, path, value):
    """A copy with the value at a dotted path replaced, or removed for None."""
    changed = holder = copy.deepcopy(original)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        holder = holder[step] if isinstance(step, int) else holder.setdefault(step, {})
    if value is None:
        del holder[last]
    else:
        holder[last] = value
    return changed


def one_of(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}


def pool(
    name="gpu",
    types=("g5.2xlarge",),
    zones=("us-west-2a",),
    capacity=("on-demand",),
    node=None,
    **spec,
):
    listed = {TYPE: types, ZONE: zones, CAPACITY: capacity}
    template = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "expireAfter": "Never",
        "taints": [{"key": "dedicated", "effect": "NoSchedule"}],
        "requirements": [one_of(key, *values) for key, values in listed.items() if values],
    }
    base = {
        "limits": {GPU: 8},
        "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "10m"},
        "template": {
            "metadata": {"labels": {"pool": name}},
            "spec": merge_patch(template, node or {}),
        },
    }
    return obj("karpenter.sh/v1", "NodePool", name, spec=merge_patch(base, spec))


def node_class(**spec):
    base = {"amiSelectorTerms": [{"alias": "al2023@v20260724"}]}
    return obj("karpenter.k8s.aws/v1", "EC2NodeClass", "default", spec=base | spec)


def queue(name="training", gpus=8, **spec):
    quota = {"cpu": 64, "memory": "256Gi", GPU: gpus}
    base = {"capability": quota, "deserved": quota, "guarantee": {"resource": quota}}
    return obj("scheduling.volcano.sh/v1beta1", "Queue", name, spec=merge_patch(base, spec))


def volcano_config(actions="enqueue, allocate, backfill", plugins=("gang", "capacity")):
    listed = [{"name": plugin} if isinstance(plugin, str) else plugin for plugin in plugins]
    text = json.dumps({"actions": actions, "tiers": [{"plugins": listed}]})
    data = {"volcano-scheduler.conf": text}
    return obj("v1", "ConfigMap", "volcano-scheduler-configmap", "volcano-system", data=data)


def deployment(image, *args, namespace="system", env=None, **pod):
    name = image.partition(":")[0].rpartition("/")[2]
    variables = [{"name": key, "value": value} for key, value in (env or {}).items()]
    container = {"name": "main", "image": image, "args": list(args), "env": variables}
    spec = {"template": {"spec": {"containers": [container], **pod}}}
    return obj("apps/v1", "Deployment", name, namespace, spec=spec)


def karpenter(gates=""):
    made = deployment("karpenter/controller:1.14.1", env={"FEATURE_GATES": gates})
    return edited(made, "metadata.name", "karpenter")


def daemon_set(name="nvidia-device-plugin", requests=None, **pod):
    container = {"name": "main", "image": name, "resources": {"requests": requests or {}}}
    spec = {"containers": [container], "tolerations": TOLERATIONS} | pod
    return obj("apps/v1", "DaemonSet", name, "kube-system", spec={"template": {"spec": spec}})


def mutation(name, operation, resource, expression):
    rule = {"operations": [operation], "resources": [resource]}
    spec = {
        "matchConstraints": {"resourceRules": [rule]},
        "mutations": [{"expression": expression}],
    }
    return obj("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy", name, spec=spec)


REVEAL = mutation("reveal", "UPDATE", "pods/status", "reason: 'Unschedulable'")
GATE = mutation("gate", "CREATE", "pods", "scheduling.volcano.sh/queue-allocation-gate")
FORGET = mutation("forget", "UPDATE", "pods/status", "remove task-groups")


SHM = {"name": "shm", "emptyDir": {"medium": "Memory"}}


def pod(size=SIZE, annotations=PROTECTED, labels=None, container=None, shm=SHM, **spec):
    main = {"name": "pytorch", "image": "trainer", "resources": {"requests": size, "limits": size}}
    base = {"nodeSelector": {"pool": "gpu"}, "tolerations": TOLERATIONS}
    containers = [main := merge_patch(main, container or {})]
    if shm and GPU in (size or ()):
        mount = {"name": "shm", "mountPath": "/dev/shm"}
        main["volumeMounts"] = [*main.get("volumeMounts", ()), mount]
        spec["volumes"] = [*(spec.get("volumes") or ()), shm]
    return merge_patch(
        {},
        {
            "metadata": {"annotations": annotations, "labels": labels},
            "spec": base | spec | {"containers": containers},
        },
    )


def vcjob(pods=4, template=None, task=None, name="train", **spec):
    tasks = [{"name": "worker", "replicas": pods, "template": template or pod(), **(task or {})}]
    spec = {"queue": "training", "tasks": tasks} | spec
    return obj("batch.volcano.sh/v1alpha1", "Job", name, "ml", spec=spec)


def pytorch(pods=4, template=None, master=None, policy=None, name="train", **spec):
    template = template or pod()
    roles = {
        "Master": {"replicas": 1, "template": master or template},
        "Worker": {"replicas": pods - 1, "template": template},
    }
    scheduling = {"queue": "training"} if policy is None else policy
    base = {"runPolicy": {"cleanPodPolicy": "Running", "schedulingPolicy": scheduling}}
    spec = merge_patch(base | {"pytorchReplicaSpecs": roles}, spec)
    return obj("kubeflow.org/v1", "PyTorchJob", name, "ml", spec=spec)


def mpi(version="v2beta1", **spec):
    roles = {
        "Launcher": {"replicas": 1, "template": pod({"cpu": "100m"})},
        "Worker": {"replicas": 4, "template": pod()},
    }
    policy = {"cleanPodPolicy": "Running", "schedulingPolicy": {"queue": "training"}}
    spec = merge_patch({"runPolicy": policy, "mpiReplicaSpecs": roles}, spec)
    return obj(f"kubeflow.org/{version}", "MPIJob", "train", "ml", spec=spec)


def job(template, pods=4, name="train", annotations=None):
    template = merge_patch({"spec": {"restartPolicy": "Never"}}, template)
    spec = {"completionMode": "Indexed", "parallelism": pods, "completions": pods}
    spec["template"] = template
    return obj("batch/v1", "Job", name, "ml", annotations=annotations, spec=spec)


def pod_group(api="scheduling.volcano.sh/v1beta1", name="train", **spec):
    return obj(api, "PodGroup", name, "ml", spec={"minMember": 4} | spec)


def ray_spec(workers=None, head=None, annotations=PROTECTED, **spec):
    group = {"groupName": "gpu", "replicas": 4, "minReplicas": 4, "maxReplicas": 4}
    group = merge_patch(group | {"template": pod(annotations=annotations)}, workers or {})
    head = head or pod({"cpu": "1", "memory": "1Gi"}, annotations)
    return {"headGroupSpec": {"template": head}, "workerGroupSpecs": [group], **spec}


def ray(labels=None, **options):
    labels = {"volcano.sh/queue-name": "training"} if labels is None else labels
    return obj("ray.io/v1", "RayCluster", "train", "ml", labels, spec=ray_spec(**options))


def ray_job(labels=None, **spec):
    base = {
        "rayClusterSpec": ray_spec(),
        "submitterPodTemplate": pod({"cpu": "100m"}),
        "shutdownAfterJobFinishes": True,
    }
    labels = {"volcano.sh/queue-name": "training"} if labels is None else labels
    return obj("ray.io/v1", "RayJob", "train", "ml", labels, spec=merge_patch(base, spec))


def spark(**spec):
    placed = {"nodeSelector": {"pool": "gpu"}, "tolerations": TOLERATIONS, "annotations": PROTECTED}
    base = {
        "type": "Scala",
        "batchScheduler": "volcano",
        "batchSchedulerOptions": {"queue": "training", "resources": {"cpu": 9, "memory": "18Gi"}},
        "driver": {"cores": 1, "memory": "1g", "memoryOverhead": "1g", **placed},
        "executor": {"instances": 4, "cores": 2, "memory": "3g", "memoryOverhead": "1g", **placed},
    }
    spec = merge_patch(base, spec)
    return obj("sparkoperator.k8s.io/v1beta2", "SparkApplication", "etl", "ml", spec=spec)


def replicated(name, template, trains=False, **fields):
    step = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}} if trains else {}
    return {"name": name, "template": {"metadata": step, "spec": {"template": template}}, **fields}


def node_pod(**options):
    return pod(**{"schedulerName": "volcano", "container": {"name": "node"}} | options)


def runtime(*jobs, **spec):
    template = {
        "metadata": {"annotations": {"scheduling.volcano.sh/queue-name": "training"}},
        "spec": {"replicatedJobs": list(jobs) or [replicated("node", node_pod(), trains=True)]},
    }
    base = {"mlPolicy": {"numNodes": 1}, "podGroupPolicy": {"volcano": {}}, "template": template}
    spec = merge_patch(base, spec)
    return obj("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", "torch", spec=spec)


def train_job(**spec):
    spec = merge_patch({"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": 4}}, spec)
    return obj("trainer.kubeflow.org/v1alpha1", "TrainJob", "train", "ml", spec=spec)


def yunikorn_config(leaf=None, root=None, others=(), settings=None, **partition):
    training = {"name": "training", "maxapplications": 1, "resources": {"max": {GPU: 8}}}
    queues = [merge_patch(training, leaf or {}), *others]
    base = {
        "name": "default",
        "nodesortpolicy": {"type": "binpacking"},
        "queues": [merge_patch({"name": "root", "submitacl": "*", "queues": queues}, root or {})],
    }
    data = {"queues.yaml": json.dumps({"partitions": [base | partition]}), **(settings or {})}
    return obj("v1", "ConfigMap", "yunikorn-configs", "yunikorn", data=data)


def yunikorn_pod(group=None, parameters=HARD, labels=None, member="worker", groups=None, **options):
    base = {
        "name": "worker",
        "minMember": 4,
        "minResource": SIZE,
        "nodeSelector": {"pool": "gpu"},
        "tolerations": TOLERATIONS,
    }
    annotations = PROTECTED | {
        f"{YK}task-groups": groups or json.dumps([merge_patch(base, group or {})]),
        f"{YK}task-group-name": member,
        f"{YK}schedulingPolicyParameters": parameters,
    }
    labels = {f"{YK}app-id": "run-1", f"{YK}queue": "root.training"} | (labels or {})
    return pod(
        **{"annotations": annotations, "labels": labels, "schedulerName": "yunikorn"} | options
    )


def kai_queue(name="training", parent=None, **limits):
    resources = {
        key: {"limit": n} for key, n in ({"cpu": -1, "memory": -1, "gpu": 8} | limits).items()
    }
    spec = {"parentQueue": parent, "resources": resources}
    return obj("scheduling.run.ai/v2", "Queue", name, spec=spec)


def kai_pod(queue="training"):
    return pod(schedulerName="kai-scheduler", labels={"kai.scheduler/queue": queue})


def propagation(selected, placement=None, **spec):
    selector = {"apiVersion": selected["apiVersion"], "kind": selected["kind"]}
    base = {
        "clusterAffinity": {"clusterNames": ["east", "west"]},
        "replicaScheduling": {"replicaSchedulingType": "Duplicated"},
        "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}],
    }
    spec = {
        "resourceSelectors": [selector],
        "placement": merge_patch(base, placement or {}),
        **spec,
    }
    return obj("policy.karmada.io/v1alpha1", "PropagationPolicy", "gangs", "ml", spec=spec)


def interpreter(target, name="custom", **scripts):
    spec = {
        "target": {"apiVersion": target["apiVersion"], "kind": target["kind"]},
        "customizations": {key: {"luaScript": script} for key, script in scripts.items()},
    }
    return obj("config.karmada.io/v1alpha1", "ResourceInterpreterCustomization", name, spec=spec)
