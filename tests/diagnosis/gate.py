"""The real gate, on a cluster in memory."""

from pulumi_batchml.agent.gate import reading, stored
from pulumi_batchml.agent.gate.decision import decide
from pulumi_batchml.agent.gate.grouping import Grouping
from pulumi_batchml.agent.gate.index import GangIndex
from pulumi_batchml.agent.gate.model import Group, Job, State
from pulumi_batchml.core.kube.objects import branch, manifest, name_of
from pulumi_batchml.core.model import labels
from tests.diagnosis.cluster import NOW, ago


class _ByOwner(Grouping):
    def group_from(self, pods):
        return Group(len(pods))


def renew_lease(cluster, age=1, holder="replica"):
    cluster.objects = [obj for obj in cluster.objects if obj["kind"] != "Lease"]
    spec = {"holderIdentity": holder, "renewTime": ago(age), "leaseDurationSeconds": 15}
    where = {"namespace": labels.SYSTEM_NAMESPACE}
    cluster.add(manifest("coordination.k8s.io/v1", "Lease", labels.RECONCILER, spec=spec, **where))


def arrive(cluster, job, team="vision", age=600, **options):
    """Its pods come to the gate, which then decides. Those that it lets in run at once."""
    job = cluster.submit(job, team, age, **options)
    if cluster.scheduler == "volcano":
        cluster.group(job, age=age)
    cluster.pods(job, "SchedulingGated", age)
    reconcile(cluster)
    return job


def pods_of(cluster, job):
    pods = cluster.list("v1", "Pod", job["metadata"]["namespace"])
    return [pod for pod in pods if reading.owner_of(pod)[3] == job["metadata"]["uid"]]


def reconcile(cluster):
    renew_lease(cluster)
    state = _state(cluster)
    decision = decide(state, NOW)
    pods = {pod["metadata"]["uid"]: pod for pod in cluster.list("v1", "Pod")}
    for admit in decision.admits:
        for pod in admit.pods:
            notes = branch(cluster.move(pods[pod.uid], "Running"), "metadata", "annotations")
            notes[labels.ADMITTED] = stored.admission_text(admit.admission)
    for key, wait in decision.waits.items():
        publish(pods[state.gangs[key].wanted[-1].uid], wait)


def publish(pod, wait):
    branch(pod, "metadata", "annotations")[labels.WAITS] = stored.wait_text(wait)


def _state(cluster):
    def of(kind):
        return [obj for obj in cluster.objects if obj["kind"] == kind]

    grouping = _ByOwner(of("Pod")[0]["spec"]["schedulerName"])
    index = GangIndex(grouping, ())
    homes = {name_of(one): reading.read_home(one) for one in of("Namespace")}
    index.put_settings(homes, {})
    for job in of("PyTorchJob"):
        meta = job["metadata"]
        named = (job["apiVersion"], job["kind"], meta["namespace"], meta["name"], meta["uid"])
        created, is_preemptible = meta["creationTimestamp"], reading.is_preemptible(job)
        made = Job(*named, reading.seconds_at(created), True, is_preemptible, has_one_gang=True)
        index.put_job(meta["uid"], made)
    for pod in of("Pod"):
        index.put_pod(pod["metadata"]["uid"], reading.read_pod(pod, grouping))
    pools = {name_of(one): reading.read_pool(one) for one in of("NodePool")}
    budgets = {queue: one for home in homes.values() for queue, one in home.budgets.items()}
    return State(pools, budgets, index.gangs({}, NOW))
