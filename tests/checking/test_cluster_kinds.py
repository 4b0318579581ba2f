"""What `check --cluster` lists."""

from pulumi_batchml.commands.check import cluster
from tests.support import clusters as c

AUTO_MODE = "eks.amazonaws.com/v1"


class AutoModeApi:
    """Serves one group, with one object of each of its kinds."""

    def request(self, method, path):
        kinds = ("NodeClass", "CNINode") if path.endswith(AUTO_MODE) else ()
        return {
            "groups": [{"name": "eks.amazonaws.com", "versions": [{"groupVersion": AUTO_MODE}]}],
            "resources": [{"kind": one, "verbs": ["list"], "namespaced": False} for one in kinds],
        }

    def list(self, api_version, kind, namespace):
        return [c.obj(api_version, kind, "default")]


def test_of_auto_mode_it_reads_only_node_classes(monkeypatch):
    monkeypatch.setattr(cluster, "KubeApi", lambda context: AutoModeApi())
    seen = cluster.read_with_cluster(None, (), None, ())
    assert [entry.reference for entry in seen.inputs.entries] == ["NodeClass/default"]
