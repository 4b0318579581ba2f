"""The sandbox leaves nothing behind, however it ends."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.programs import Programs, all_programs, control_plane_programs
from tests.support.paths import ROOT
from tests.support.waiting import wait_for

STARTER = """
import sys, time, pathlib
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle, programs

home = SandboxHome(pathlib.Path(sys.argv[1]))
with lifecycle.started(home, programs.control_plane_programs(), keep=True):
    time.sleep(600)
"""


@pytest.fixture
def home(tmp_path):
    home = SandboxHome(tmp_path / "a folder")
    yield home
    lifecycle.stop(home)


def interruptible(command, **options):
    """A shell starts background jobs with SIGINT ignored, and their children inherit that."""
    return subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    )


def processes_of(home):
    """Every live process that works in the sandbox's folder, or descends from its Pulumi."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_pulumis = f"PULUMI_HOME={home.run}".encode() in (process / "environ").read_bytes()
            if is_pulumis or (process / "cwd").readlink().is_relative_to(home.root):
                found.append(int(process.name))
    return found


def listening_addresses(home):
    """Those of the sandbox's sockets that this test's network can reach, in hexadecimal."""
    sockets = set()
    for pid in processes_of(home):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                sockets.add(str(descriptor.readlink()))
    tables = Path("/proc/self/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return [
        row[1].partition(":")[0]
        for row in rows
        if row[3] == "0A" and f"socket:[{row[9]}]" in sockets
    ]


LOOPBACK = "0100007F"


def test_crash_leaves_no_process_and_it_starts_again(home, bare_home):
    for _ in range(2):
        with lifecycle.started(home, control_plane_programs(), keep=True):
            pass
        assert len(processes_of(home)) == 5
        assert KubeApi(home.kubeconfig).get("v1", "Namespace", "default")
        os.kill(lifecycle.supervisor_pid(home), signal.SIGKILL)
        wait_for(lambda: not processes_of(home), "the kernel to end the processes", within=10)
        wait_for(lambda: lifecycle.supervisor_pid(home) is None, "the lock to be free", within=10)
    assert lifecycle.supervisor_pid(bare_home), "another sandbox must be left alone"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_starter_that_is_interrupted_takes_the_sandbox_with_it(home, ending):
    control_plane_programs()
    with interruptible([sys.executable, "-c", STARTER, home.root]) as starter:
        wait_for(lambda: len(processes_of(home)) >= 3, "the first processes")
        starter.send_signal(ending)
    wait_for(lambda: not processes_of(home), "the processes to end", within=20)


def test_program_that_will_not_start_is_named(home):
    broken = Programs({**control_plane_programs().paths, "etcd": Path("/bin/false")})
    with pytest.raises(BatchmlError, match="etcd keeps exiting"), lifecycle.started(home, broken):
        pass
    assert not processes_of(home)


@pytest.mark.live
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_pulumi_up_leaves_no_plugin(home, ending):
    all_programs()
    command = [sys.executable, "-m", "pulumi_batchml.cli", "sandbox", "up"]
    with interruptible(command, cwd=ROOT, env=os.environ | {"BATCHML_SANDBOX": home.root}) as up:
        wait_for(lambda: any(home.logs.glob("batchml-guard-*")), "the first controller")
        up.send_signal(ending)
    wait_for(lambda: not processes_of(home), "the processes to end", within=20)


@pytest.mark.live
@pytest.mark.parametrize("network", ["private-if-allowed", "host"])
def test_up_status_down_and_open_ports(home, network):
    all_programs()
    environment = os.environ | {
        "BATCHML_SANDBOX": str(home.root),
        "BATCHML_SANDBOX_NETWORK": network,
    }

    def batchml(*arguments):
        command = [sys.executable, "-m", "pulumi_batchml.cli", "sandbox", *arguments]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    up = batchml("up")
    assert up.returncode == 0, up.stderr
    status = batchml("status").stdout
    assert (status.count(": ready"), "pool h100: 0 nodes" in status) == (8, True)
    assert "research-h100" in batchml("kubectl", "get", "queues").stdout

    addresses = listening_addresses(home)
    if lifecycle.has_private_network(home):
        assert (network, addresses) == ("private-if-allowed", [LOOPBACK])
    else:
        assert len([address for address in addresses if address != LOOPBACK]) == 3
        assert lifecycle.open_ports_warning() in up.stderr

    assert batchml("down").returncode == 0
    assert not processes_of(home)
    assert batchml("status").returncode == 1
