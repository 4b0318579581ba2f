import base64
import json
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from kubernetes.config import kube_config

from pulumi_batchml.core.kube import official_client
from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.sandbox.mirror import Mirror
from pulumi_batchml.sandbox.waiting import becomes_true

REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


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


def changed_login(home, user=(), cluster=()):
    config = json.loads(home.kubeconfig.read_text())
    config["users"][0]["user"].update(user)
    config["clusters"][0]["cluster"].update(cluster)
    return KubeApi(json.dumps(config))


def refusal(call):
    with pytest.raises(ApiError) as caught:
        call()
    return caught.value.status, str(caught.value)


def test_it_acts_as_the_kubeconfigs_user_with_every_group(bare_home):
    api = changed_login(bare_home, {"as": "ada", "as-groups": ["one", "two"]})
    other = api.as_user("bob", "three")
    users = [one.create(REVIEW)["status"]["userInfo"] for one in (other, api)]
    assert [(user["username"], user["groups"][:-1]) for user in users] == [
        ("bob", ["three"]),
        ("ada", ["one", "two"]),
    ]


def test_a_user_without_rights_gets_the_servers_words(bare_home):
    api = KubeApi(bare_home.kubeconfig).as_user("nobody")
    status, message = refusal(lambda: api.list("v1", "Pod", "default"))
    assert status == 403
    assert message.startswith('pods is forbidden: User "nobody" cannot list')


def test_what_is_not_served_is_missing(bare_api):
    for kind in ("Nothing", "PodList"):
        missing = f"the cluster does not serve {kind} in v1"
        assert refusal(lambda kind=kind: bare_api.list("v1", kind)) == (404, missing)
    assert bare_api.get("example.com/v1", "Nothing", "a") is None


def test_a_dry_run_is_strict_and_makes_nothing(bare_api):
    obj = manifest("v1", "ConfigMap", "dry", namespace="default")
    assert bare_api.create(obj, dry_run=True)["metadata"]["uid"]
    assert bare_api.list("v1", "ConfigMap", fields="metadata.name=dry") == []
    assert 'unknown field "date"' in refusal(lambda: bare_api.create(obj | {"date": {}}))[1]


def test_a_server_that_is_not_trusted_is_not_reached(bare_home):
    api = changed_login(bare_home, cluster={"tls-server-name": "other.example.com"})
    status, message = refusal(lambda: api.text("/readyz"))
    assert status == 0
    assert message.startswith("cannot reach https://127.0.0.1:")
    assert "other.example.com" in message


@pytest.fixture
def ailing(monkeypatch):
    """A client of a server that is slow for the core API and down for others, and its calls."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if self.path == "/api/v1":
                time.sleep(2)
                return
            self.send_response(503)
            self.send_header("Content-Type", "application/json")  # As some proxies do.
            self.end_headers()
            self.wfile.write(b"service unavailable\n")

    monkeypatch.setattr(official_client, "READ_SECONDS", 1)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cluster = {"server": f"http://127.0.0.1:{server.server_port}"}
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
        }
        yield KubeApi(json.dumps(config)), asked
        server.shutdown()


def test_a_group_that_is_down_is_not_taken_for_missing(ailing):
    api, asked = ailing
    assert refusal(lambda: api.get("example.com/v1", "A", "a")) == (503, "service unavailable")
    assert asked == ["/apis/example.com/v1"]


def test_a_silent_server_is_given_up_after_one_try(ailing):
    api, asked = ailing
    status, message = refusal(lambda: api.list("v1", "Pod"))
    assert (status, asked) == (0, ["/api/v1"])
    assert "timed out" in message


def test_discovery_leaves_no_file(bare_home, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert KubeApi(bare_home.kubeconfig).list("v1", "Namespace")
    assert not list(tmp_path.glob("*.json"))


def test_a_mirror_follows_changes(bare_api):
    first, second = (manifest("v1", "ConfigMap", n, namespace="default") for n in ("m1", "m2"))
    bare_api.create(first)
    mirror = Mirror(bare_api, "v1", "ConfigMap")
    assert mirror.get("m1", "default")["kind"] == "ConfigMap"
    bare_api.delete(first)
    created = bare_api.create(second)
    assert becomes_true(lambda: mirror.get("m2", "default") == created, 30)
    assert mirror.get("m1", "default") is None
    assert {"m1", "m2"} <= mirror.seen
    mirror.close()
    bare_api.delete(second)


def test_a_watch_has_the_rights_of_its_own_user(bare_api):
    bare_api.list("v1", "Namespace")
    watch = bare_api.as_user("nobody").watch
    assert refusal(lambda: next(watch("v1", "Namespace", "0")))[0] == 403
