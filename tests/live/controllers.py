"""The pods that a deployed platform runs for itself."""

from contextlib import suppress
from pathlib import Path

from pulumi_batchml.core.kube.objects import dig, name_of
from pulumi_batchml.core.kube.priority import CLUSTER_CRITICAL
from pulumi_batchml.sandbox.local_pods import is_controller


def controller_pods(platform, prefix=""):
    """Those that run and are not ending."""
    return [
        pod
        for pod in filter(is_controller, platform.api.list("v1", "Pod"))
        if pod["status"]["phase"] == "Running" and not dig(pod, "metadata", "deletionTimestamp")
        if name_of(pod).startswith(prefix)
    ]


def process_of(platform, pod_name):
    """The id of the process that this sandbox runs in that pod's folder."""
    folder = (platform.home.run / "pods" / pod_name).resolve()
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if link.readlink() == folder:
                return int(link.parent.name)
    raise AssertionError(f"nothing runs in {folder}")


def assert_all_are_critical(platform, *among_them):
    assert all(controller_pods(platform, name) for name in among_them)
    classes = {name_of(p): p["spec"].get("priorityClassName") for p in controller_pods(platform)}
    assert set(classes.values()) == {CLUSTER_CRITICAL}, classes
