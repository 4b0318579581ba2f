import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kubernetes.config import kube_config

from pulumi_batchml.core.kube.api import KubeApi


def test_threads_that_log_in_at_once_all_trust_the_cluster(bare_home, monkeypatch):
    config = json.loads(bare_home.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    # The client writes each certificate only once, so this must be new to it.
    authority = base64.b64decode(cluster["certificate-authority-data"]) + b"\n"
    cluster["certificate-authority-data"] = base64.b64encode(authority).decode()

    def open_slowly(name, *mode):
        time.sleep(0.5)
        return Path(name).open(*mode)

    def namespace(_):
        return KubeApi(json.dumps(config)).get("v1", "Namespace", "default")["metadata"]["name"]

    monkeypatch.setattr(kube_config, "open", open_slowly, raising=False)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(namespace, range(4))) == ["default"] * 4
