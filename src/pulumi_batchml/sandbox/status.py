"""What a running sandbox holds."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import label, name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.aws.account import LocalAccount
from pulumi_batchml.sandbox.hub import hub
from pulumi_batchml.sandbox.local_pods import is_controller, is_ready


def status_lines(home: SandboxHome) -> Iterator[str]:
    lifecycle.require_running(home)
    api = KubeApi(home.kubeconfig)
    version = api.request("GET", "/version")["gitVersion"]
    yield f"running: Kubernetes {version}, supervisor {lifecycle.supervisor_pid(home)}"
    yield f"kubeconfig: {home.kubeconfig}"
    yield f"logs: {home.logs}"
    if lifecycle.is_federation(home):
        ready = {name_of(cluster): is_ready(cluster) for cluster in api.list(*hub().member_kind)}
        for name, member in home.members().items():
            if lifecycle.supervisor_pid(member) is not None:
                states = {True: "ready", False: "NOT READY", None: "not joined"}
                yield f"member {name}: {states[ready.get(name)]}"
                yield from (f"  {line}" for line in status_lines(member))
        return
    private = lifecycle.has_private_network(home)
    yield (
        "network: private, but for the API on loopback"
        if private
        else lifecycle.open_ports_warning()
    )
    if account := LocalAccount.of(home):
        yield f"local AWS: {account.endpoint}"
    for pod in api.list("v1", "Pod"):
        if is_controller(pod) and pod["status"]["phase"] != "Succeeded":
            state = "ready" if is_ready(pod) else "NOT READY"
            yield f"controller {pod['metadata']['name']}: {state}"
    nodes = Counter(label(node, labels.NODE_POOL) for node in api.list("v1", "Node"))
    with suppress(ApiError):  # On the local AWS, it is the stack that installs Karpenter.
        for pool in map(name_of, api.list("karpenter.sh/v1", "NodePool")):
            yield f"pool {pool}: {nodes[pool]} nodes"
