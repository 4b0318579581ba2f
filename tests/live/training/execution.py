"""Jobs whose commands really run."""

import os
import sys
from pathlib import Path

from pulumi_batchml.core.kube.objects import branch, dig, manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.sandbox import execution
from tests.support.waiting import wait_for

OWN_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
"""That of the tests' own Python."""
_MARK = {labels.SANDBOX_EXECUTE: "true"}


def executed(obj):
    """Marks a pod, or every pod template in a job or a runtime."""
    if isinstance(obj, dict):
        if dig(obj, "spec", "containers"):
            branch(obj, "metadata", "annotations").update(_MARK)
        executed(list(obj.values()))
    elif isinstance(obj, list):
        for item in obj:
            executed(item)
    return obj


class Executing:
    def __init__(self, platform):
        self.platform, self._logs, self._lines = platform, execution.Logs(platform.home), []
        list(self._logs.new_lines())  # Those of earlier tests.

    def submit(self, job, team="research", **options):
        return self.platform.create(executed(self.platform.prepare(job, team, **options)))

    def config_map(self, name, files, namespace="research"):
        return self.platform.create(
            manifest("v1", "ConfigMap", name, namespace=namespace, data=files)
        )

    def claim(self, name, namespace="research"):
        """A bound claim, which stays for later tests. Returns its folder, which starts empty."""
        api, volume = self.platform.api, f"{namespace}-{name}"
        where = ("v1", "PersistentVolumeClaim", name, namespace)
        if api.get(*where) is None:
            shared, size = {"accessModes": ["ReadWriteMany"]}, {"storage": "1Gi"}
            source = {"capacity": size, "csi": {"driver": "sandbox", "volumeHandle": volume}}
            api.create(manifest("v1", "PersistentVolume", volume, spec=shared | source))
            wish = {"resources": {"requests": size}, "volumeName": volume}
            api.create(manifest(*where[:3], namespace=namespace, spec=shared | wish))
            wait_for(lambda: dig(api.get(*where), "status", "phase") == "Bound", "the claim")
        return execution.volume_folder(self.platform.home, namespace, name)

    def lines(self, pod=""):
        """What the pods whose names start so have printed in this test."""
        self._lines += self._logs.new_lines()
        return [line for _, name, _, line in self._lines if name.startswith(pod)]

    def kill(self, pod):
        execution.kill(self.platform.home, pod["metadata"]["namespace"], pod["metadata"]["name"])
