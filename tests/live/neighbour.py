from pulumi_batchml.core.kube.objects import label, manifest
from pulumi_batchml.core.model import labels
from tests.support.builders import GPU, template
from tests.support.waiting import wait_for

NAME = "serving"


class Neighbour:
    """A NodePool and a GPU Deployment as Karpenter's guide would have them."""

    def __init__(self, sandbox):
        self.api = sandbox.api
        sandbox.namespace(NAME)
        node_class = manifest("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", NAME, spec={})
        node = {
            "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": NAME},
            "taints": [{"key": GPU, "effect": "NoSchedule"}],
            "requirements": [
                {
                    "key": "node.kubernetes.io/instance-type",
                    "operator": "In",
                    "values": ["g5.xlarge"],
                }
            ],
        }
        pod = template(1, requests={"cpu": "1"}, tolerations=[{"key": GPU, "operator": "Exists"}])
        pod["metadata"] = {"labels": {"app": NAME}}
        spec = {"selector": {"matchLabels": {"app": NAME}}, "template": pod}
        self.api.create(node_class)
        self.api.create(
            manifest("karpenter.sh/v1", "NodePool", NAME, spec={"template": {"spec": node}})
        )
        self.deployment = self.api.create(
            manifest("apps/v1", "Deployment", NAME, namespace=NAME, spec=spec)
        )
        self.scale(1)
        (self.first_pod,) = self.pods()

    def pods(self):
        return [p for p in self.api.list("v1", "Pod", NAME) if p["status"]["phase"] == "Running"]

    def nodes(self):
        return [n for n in self.api.list("v1", "Node") if label(n, labels.NODE_POOL) == NAME]

    def scale(self, replicas):
        self.api.patch(self.deployment, {"spec": {"replicas": replicas}})
        wait_for(lambda: len(self.pods()) == replicas, f"{replicas} pods of the neighbour")
