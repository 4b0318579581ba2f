"""The pods that a deployed platform runs for itself."""

from contextlib import contextmanager, suppress
from pathlib import Path

from pulumi_batchml.core.kube.objects import dig, name_of
from pulumi_batchml.core.kube.priority import CLUSTER_CRITICAL
from pulumi_batchml.sandbox.local_pods import is_controller, is_ready
from tests.support.waiting import wait_for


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


@contextmanager
def redeployed(platform, name, namespace, edit, *, when=True):
    """Runs a Deployment for a while with the arguments that `edit` makes of its own."""

    def with_arguments(deployment):
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        containers = [container | {"args": edit(container["args"])}]
        return {"spec": {"template": {"spec": {"containers": containers}}}}

    def is_rolled_out():
        spec = platform.api.get("apps/v1", "Deployment", name, namespace)["spec"]
        words = dig(spec, "template", "spec", "containers", 0, "args")
        pods = [p for p in platform.api.list("v1", "Pod", namespace) if name_of(p).startswith(name)]
        states = [(is_ready(pod), pod["spec"]["containers"][0]["args"]) for pod in pods]
        return states == [(True, words)] * spec["replicas"]

    try:
        with platform.edited(
            "apps/v1", "Deployment", name, with_arguments, when=when, namespace=namespace, lag=0
        ):
            wait_for(is_rolled_out, f"{name} to be deployed")
            yield
    finally:
        wait_for(is_rolled_out, f"{name} to be as it was")
