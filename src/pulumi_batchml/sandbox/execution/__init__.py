"""A kubelet for the job pods that ask for one: their commands run as local processes."""

from pulumi_batchml.sandbox.execution.control import enable, kill
from pulumi_batchml.sandbox.execution.folders import volume_folder
from pulumi_batchml.sandbox.execution.logs import Logs

__all__ = ["Logs", "enable", "kill", "volume_folder"]
