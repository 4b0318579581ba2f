"""The kubelet of executed pods, on a bare control plane, with sh and Python as the programs."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import dig, manifest
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import execution, lifecycle
from pulumi_batchml.sandbox.local_pods import is_ready
from pulumi_batchml.sandbox.mirror import Mirror
from pulumi_batchml.sandbox.programs import control_plane_programs
from tests.live.training.execution import OWN_PATH, executed
from tests.support.waiting import becomes_true, wait_for

pytestmark = [pytest.mark.live, pytest.mark.group("kubelet")]

NAMESPACE = "default"
SERVE = "exec python -m http.server 80"


def sh(script, name="main", **fields):
    return {"name": name, "image": "any", "command": ["sh", "-c", script], **fields}


def mounted(**paths):
    return [{"name": name, "mountPath": path} for name, path in paths.items()]


def fetch(host):
    return f"python -c 'import urllib.request as r; print(r.urlopen(\"http://{host}\").status)'"


def mark(name):
    return f"{name}-of-test-{os.getpid()}"


def linger(name):
    """A script that leaves a daemon behind, with the mark of that name."""
    return f"setsid sh -c 'echo up; sleep 600; true' {mark(name)} & sleep 600"


def is_running(word):
    """Whether any process on this machine has it in its command."""
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if word.encode() in file.read_bytes():
                return True
    return False


class Node:
    def __init__(self, home, folder):
        self.home, self.folder, self.api = home, folder, KubeApi(home.kubeconfig)
        self.pods, self._logs, self._lines = Mirror(self.api, "v1", "Pod"), execution.Logs(home), []
        self.api.create(manifest("v1", "Node", "machine"))

    def create(self, kind, name, api_version="v1", **fields):
        return self.api.create(manifest(api_version, kind, name, namespace=NAMESPACE, **fields))

    def run(self, name, *containers, **spec):
        spec = {"nodeName": "machine", "restartPolicy": "Never", "containers": [*containers]} | spec
        pod = manifest("v1", "Pod", name, namespace=NAMESPACE, labels={"pod": name}, spec=spec)
        return self.api.create(executed(pod))

    def service(self, name, pod, **spec):
        self.create("Service", name, spec={"clusterIP": "None", "selector": {"pod": pod}} | spec)

    def status(self, name, *path):
        return dig(self.pods.get(name, NAMESPACE), "status", *path)

    def first(self, name, *path):
        return self.status(name, "containerStatuses", 0, *path)

    def lines(self, name):
        self._lines += self._logs.new_lines()
        return [line for _, pod, _, line in self._lines if pod == name]

    def until(self, name, condition, what):
        assert becomes_true(condition, 60), (what, self.status(name), self.lines(name))

    def prints(self, name, line):
        self.until(name, lambda: line in self.lines(name), line)

    def ends(self, name, phase="Succeeded"):
        """Returns what it has printed."""
        self.until(name, lambda: self.status(name, "phase") in ("Succeeded", "Failed"), "its end")
        assert self.status(name, "phase") == phase, (self.status(name), self.lines(name))
        return self.lines(name)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    home, folder = SandboxHome(tmp_path_factory.mktemp("kubelet")), tmp_path_factory.mktemp("work")
    with lifecycle.started(home, control_plane_programs()):
        node = Node(home, folder)
        node.run("early", sh("echo ran"))
        time.sleep(1)
        assert (node.status("early", "phase"), node.lines("early")) == ("Pending", [])
        execution.enable(home, OWN_PATH, folder)
        assert node.ends("early") == ["ran"]
        yield node
        node.pods.close()


def test_container_gets_its_own_variables_and_none_of_the_users(node):
    node.create("ConfigMap", "settings", data={"RATE": "0.1"})
    node.create("Secret", "login", stringData={"key": "hush"})
    env = [
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['pod']"}}},
        {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "login", "key": "key"}}},
        {"name": "CPUS", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
        {"name": "BOTH", "value": "$(POD)/$(MY_RATE)/$(LATER)"},
        {"name": "LATER", "value": "x"},
    ]
    main = sh(
        'echo "$0"; echo "$BOTH"; echo $IP; hostname; pwd; env | cut -d= -f1 | xargs',
        args=["$(KEY) $(CPUS) $$(KEY)"],
        env=env,
        envFrom=[{"prefix": "MY_", "configMapRef": {"name": "settings"}}],
        resources={"limits": {"cpu": "1500m"}},
        workingDir="/only/in/the/image",
    )
    node.run("variables", main, hostname="rank-0")

    *lines, names = node.ends("variables")
    address = node.status("variables", "podIP")
    assert lines == ["hush 2 $(KEY)", "variables/0.1/$(LATER)", address, "rank-0", str(node.folder)]
    assert address.startswith("127.")
    assert "PYTEST_VERSION" in os.environ.keys() - names.split()


def test_volumes_are_at_their_paths_and_the_machine_is_left_alone(node):
    script = node.create("ConfigMap", "code", data={"run": "#!/bin/sh\necho script", "rate": "1"})
    own_name = {"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}
    both = [{"downwardAPI": {"items": [own_name]}}, {"configMap": {"name": "code"}}]
    volumes = [
        {"name": "code", "configMap": {"name": "code", "defaultMode": 0o555}},
        {"name": "both", "projected": {"sources": both}},
        {"name": "data", "persistentVolumeClaim": {"claimName": "results"}},
    ]
    mounts = mounted(code="/etc/of-the-job", both="/var/run/both")
    mounts.append({"name": "data", "mountPath": "/opt/of-the-job/out", "subPath": "run-1"})
    mounts.append({"name": "data", "mountPath": "/all", "readOnly": True})
    work = f"""
        /etc/of-the-job/run; cat /var/run/both/name; echo; stat -c %a /var/run/both/rate
        for folder in /etc/of-the-job /all /usr {sys.prefix} /tmp ~ . /opt/of-the-job/out; do
          touch $folder/new 2>/dev/null && echo $folder
        done
        echo waiting; until grep -q 2 /etc/of-the-job/rate; do sleep 0.1; done
    """
    node.run("files", sh(work, volumeMounts=mounts), volumes=volumes)
    node.prints("files", "waiting")
    node.api.patch(script, {"data": {"rate": "2"}})

    writable = ["/tmp", "/run/sandbox/home", ".", "/opt/of-the-job/out"]
    assert node.ends("files") == ["script", "files", "644", *writable, "waiting"]
    assert (execution.volume_folder(node.home, NAMESPACE, "results") / "run-1/new").exists()
    assert (node.folder / "new").exists()
    assert not any(Path(top, "of-the-job").exists() for top in ("/etc", "/opt"))


def test_users_credentials_are_out_of_sight(node, monkeypatch):
    for name in (".aws", ".kube", ".other"):
        (node.folder / name).mkdir()
        (node.folder / name / "config").write_text(f"{name}\n")
    monkeypatch.setattr(Path, "home", lambda: node.folder)
    execution.enable(node.home, OWN_PATH, node.folder)

    node.run("curious", sh("cat .[a-z]*/config"))

    assert node.ends("curious") == [".other"]


def test_shared_memory_has_64_mib_unless_the_pod_gives_more(node):
    fill = (
        "head -c 80M /dev/zero > /dev/shm/batch; code=$?; df -BM --output=size /dev/shm; exit $code"
    )
    memory = {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "96Mi"}}
    node.run("small", sh(fill))
    node.run("large", sh(fill, volumeMounts=mounted(shm="/dev/shm")), volumes=[memory])

    assert node.ends("small", "Failed")[-1].strip() == "64M"
    assert node.ends("large")[-1].strip() == "96M"


def test_init_containers_run_in_order_and_a_sidecar_serves_to_the_end(node):
    def step(name, script, **fields):
        return sh(script, name, volumeMounts=mounted(notes="/notes"), **fields)

    probe = {"tcpSocket": {"port": 80}, "periodSeconds": 1, "failureThreshold": 60}
    first = [
        step("slow", "sleep 0.5; echo slow >> /notes/order"),
        step("sidecar", SERVE, restartPolicy="Always", startupProbe=probe),
        step("fetch", f"{fetch('localhost')} >> /notes/order"),
    ]
    main = step("main", f"{fetch('localhost')} >> /notes/order; xargs < /notes/order")
    volumes = [{"name": "notes", "emptyDir": {}}]
    node.run("steps", main, initContainers=first, volumes=volumes, terminationGracePeriodSeconds=1)
    node.run("stumbles", sh("echo main"), initContainers=[sh("exit 3", "first")])

    assert "slow 200 200" in node.ends("steps")
    assert node.ends("stumbles", "Failed") == []


def test_a_name_exists_once_its_pod_is_ready_and_follows_it(node):
    probe = {"httpGet": {"port": 80, "path": "/open"}, "periodSeconds": 1}
    server = sh(SERVE, readinessProbe=probe)
    node.service("master", "master")
    node.service("all", "peer", publishNotReadyAddresses=True)
    master = node.run("master", server, terminationGracePeriodSeconds=1)
    never = {"exec": {"command": ["false"]}}
    node.run("peer", sh(SERVE, readinessProbe=never), hostname="peer-0", subdomain="all")
    watch = f"""
        until {fetch("peer-0.all")} 2>/dev/null; do sleep 0.1; done
        while sleep 0.1; do getent hosts master | cut -d' ' -f1 | grep . || echo unknown; done
    """
    node.run("watcher", sh(watch))
    node.prints("watcher", "unknown")
    assert set(node.lines("watcher")) == {"200", "unknown"}

    (node.folder / "open").touch()
    node.until("master", lambda: is_ready(node.pods.get("master", NAMESPACE)), "readiness")
    node.prints("watcher", before := node.status("master", "podIP"))
    node.run("on-host", sh("getent hosts master"), hostNetwork=True)
    node.run("mended", sh(fetch("master")), hostNetwork=True, dnsPolicy="ClusterFirstWithHostNet")
    assert node.ends("on-host", "Failed") == []
    assert node.ends("mended") == ["200"]

    node.api.delete(master)
    wait_for(lambda: not node.status("master"), "the pod to go")
    node.run("master", server)
    wait_for(lambda: node.status("master", "podIP") not in (None, before), "a new address")
    node.prints("watcher", node.status("master", "podIP"))
    for name in ("master", "peer", "watcher"):
        execution.kill(node.home, NAMESPACE, name)


def test_crashed_container_restarts_at_once_and_then_backs_off(node):
    crash = sh("echo loss is nan; exit 7", terminationMessagePolicy="FallbackToLogsOnError")
    node.run("crashes", crash, restartPolicy="OnFailure")

    node.until("crashes", lambda: node.first("crashes", "state", "waiting", "message"), "back-off")
    assert node.first("crashes", "state", "waiting", "reason") == "CrashLoopBackOff"
    assert node.first("crashes", "state", "waiting", "message").startswith("back-off 10s")
    last = node.first("crashes", "lastState", "terminated")
    assert (last["exitCode"], last["message"]) == (7, "loss is nan\n")
    assert (node.status("crashes", "phase"), node.first("crashes", "restartCount")) == (
        "Running",
        1,
    )
    assert node.lines("crashes") == ["loss is nan"] * 2


def test_killed_container_leaves_no_process_and_starts_again(node):
    script = f"test -e /dev/shm/ran && exit; touch /dev/shm/ran; {linger('killed')}"
    node.run("killed", sh(script), restartPolicy="OnFailure")
    node.prints("killed", "up")
    assert is_running(mark("killed"))

    execution.kill(node.home, NAMESPACE, "killed")

    node.ends("killed")
    last = node.first("killed", "lastState", "terminated")
    assert (last["exitCode"], last["reason"]) == (137, "OOMKilled")
    assert not is_running(mark("killed"))
    with pytest.raises(BatchmlError, match="no container of pod default/killed runs"):
        execution.kill(node.home, NAMESPACE, "killed")


@pytest.mark.parametrize(
    ("trap", "phase", "code"), [("exit 0", "Succeeded", 0), ("true", "Failed", 137)]
)
def test_deleted_pod_gets_sigterm_and_its_grace_and_ends_before_it_goes(node, trap, phase, code):
    name = f"stops-{code}"
    commands = {"postStart": ["touch", "/tmp/start"], "preStop": ["mv", "/tmp/start", "/tmp/hook"]}
    hook = {when: {"exec": {"command": command}} for when, command in commands.items()}
    script = f"trap 'ls /tmp/hook; {trap}' TERM; echo up; while true; do sleep 0.1; done"
    pod = node.run(name, sh(script, lifecycle=hook), terminationGracePeriodSeconds=2)
    node.prints(name, "up")
    node.until(name, lambda: node.first(name, "started"), "its hook")

    began = time.monotonic()
    node.api.delete(pod)
    changes = node.api.watch("v1", "Pod", pod["metadata"]["resourceVersion"])
    last = next(o for event, o in changes if event == "DELETED" and o["metadata"]["name"] == name)

    assert code == 0 or time.monotonic() - began >= 2
    assert last["status"]["phase"] == phase
    assert dig(last, "status", "containerStatuses", 0, "state", "terminated", "exitCode") == code
    assert node.lines(name) == ["up", "/tmp/hook"]


def test_container_that_fails_its_liveness_probe_is_stopped(node):
    probe = {"tcpSocket": {"port": 80}, "failureThreshold": 1}
    node.run("hung", sh("sleep 600", livenessProbe=probe), terminationGracePeriodSeconds=1)
    node.run("late", sh("sleep 600"), activeDeadlineSeconds=1, terminationGracePeriodSeconds=1)

    node.ends("hung", "Failed")
    node.ends("late", "Failed")
    assert node.status("late", "reason") == "DeadlineExceeded"


def test_pod_waits_for_a_missing_secret_or_config_map(node):
    node.run("no-secret", sh("echo $KEY", envFrom=[{"secretRef": {"name": "late"}}]))
    volumes = [{"name": "files", "configMap": {"name": "late"}}]
    node.run("no-files", sh("ls /files", volumeMounts=mounted(files="/files")), volumes=volumes)

    waiting = {"reason": "CreateContainerConfigError", "message": 'secret "late" not found'}
    node.until("no-secret", lambda: node.first("no-secret", "state", "waiting") == waiting, waiting)
    cause = 'MountVolume.SetUp failed for volume "files" : configmap "late" not found'
    node.prints("no-files", f"kubelet: {cause}")
    assert node.status("no-secret", "phase") == node.status("no-files", "phase") == "Pending"

    node.create("Secret", "late", stringData={"KEY": "here"})
    node.create("ConfigMap", "late", data={"file": ""})
    assert (node.ends("no-secret")[-1], node.ends("no-files")[-1]) == ("here", "file")


@pytest.mark.parametrize(
    ("name", "command", "fix"),
    [("typo", ["tochrun"], "put it on PATH"), ("bare", None, "set its command")],
)
def test_command_that_cannot_run_says_why(node, name, command, fix):
    node.run(name, {"name": "main", "image": "any", "command": command})

    assert fix in node.ends(name, "Failed")[-1]
    ended = node.first(name, "state", "terminated")
    assert (ended["exitCode"], ended["reason"]) == (128, "StartError")
    assert fix in ended["message"]


def test_pod_runs_a_command_in_another_only_if_its_account_may(node):
    rbac, call = "rbac.authorization.k8s.io", sh("/run/sandbox/kubectl exec worker -- hostname")
    rule = {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"]}
    account = {"kind": "ServiceAccount", "name": "launcher", "namespace": NAMESPACE}
    node.create("ServiceAccount", "launcher")
    node.create("Role", "exec", f"{rbac}/v1", rules=[rule])
    role = {"apiGroup": rbac, "kind": "Role", "name": "exec"}
    node.create("RoleBinding", "exec", f"{rbac}/v1", roleRef=role, subjects=[account])
    node.run("worker", sh("echo up; sleep 600"))
    node.prints("worker", "up")

    node.run("launcher", call, serviceAccountName="launcher")
    node.run("stranger", call)

    assert node.ends("launcher") == ["worker"]
    assert "Forbidden" in node.ends("stranger", "Failed")[0]


def test_pod_of_a_lost_node_dies_at_once_and_says_nothing(node):
    machine = node.api.create(manifest("v1", "Node", "doomed"))
    node.service("lost", "lost")
    server = sh(SERVE, "server", readinessProbe={"tcpSocket": {"port": 80}, "periodSeconds": 1})
    node.run("lost", sh(linger("lost")), server, nodeName="doomed")
    node.prints("lost", "up")
    node.until("lost", lambda: is_ready(node.pods.get("lost", NAMESPACE)), "readiness")
    call = "import socket; s = socket.create_connection(('lost', 80)); print('in'); s.recv(1)"
    node.run("caller", sh(f'until getent hosts lost; do sleep 0.1; done; python -c "{call}"'))
    node.prints("caller", "in")
    assert is_running(mark("lost"))

    node.api.delete(machine)

    wait_for(lambda: not is_running(mark("lost")), "its processes to end", 10)
    time.sleep(0.5)
    assert node.status("lost", "phase") == node.status("caller", "phase") == "Running"


def test_enabling_says_what_is_missing(node, monkeypatch, tmp_path):
    with pytest.raises(BatchmlError, match="fix: name a folder that exists"):
        execution.enable(node.home, OWN_PATH, tmp_path / "typo")

    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BatchmlError, match="fix: install the package"):
        execution.enable(node.home, OWN_PATH, tmp_path)


def test_enabling_fails_where_user_namespaces_are_not_allowed(node):
    enable = f"""
from pathlib import Path
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import execution
Path("/proc/sys/user/max_user_namespaces").write_text("0")  # Within this namespace only.
execution.enable(SandboxHome(Path({str(node.home.root)!r})), "", Path())
"""
    command = ["unshare", "--map-root-user", sys.executable, "-c", enable]
    assert (
        "fix: allow user namespaces"
        in subprocess.run(command, capture_output=True, text=True).stderr
    )


def test_no_process_outlives_a_sandbox_that_is_killed(tmp_path):
    home = SandboxHome(tmp_path / "sandbox")
    with lifecycle.started(home, control_plane_programs()):
        node = Node(home, tmp_path)
        execution.enable(home, OWN_PATH, tmp_path)
        node.run("orphan", sh(linger("orphan")))
        node.prints("orphan", "up")
        node.pods.close()
        assert is_running(mark("orphan"))

        os.kill(lifecycle.supervisor_pid(home), signal.SIGKILL)

        wait_for(lambda: not is_running(mark("orphan")), "its processes to end", 10)
