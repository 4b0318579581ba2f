"""Recognising the programs that matter among a cluster's Deployments."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.placement import label_text
from pulumi_batchml.core.kube.shapes import check_shape
from pulumi_batchml.core.kube.unknown import Unknown, attempt, is_unknown
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.schedulers.setup import config_texts, mentions, parse_config
from pulumi_batchml.integrations.kinds.jobset.read import JOBSET
from pulumi_batchml.integrations.kinds.kubeflow.read import MPI, TRAINING
from pulumi_batchml.integrations.kinds.ray.read import RAY
from pulumi_batchml.integrations.kinds.spark.read import SPARK
from pulumi_batchml.integrations.kinds.trainer.read import TRAINER
from pulumi_batchml.integrations.schedulers.coscheduling.setup import CoschedulingSetup
from pulumi_batchml.integrations.schedulers.kai.setup import KaiSetup
from pulumi_batchml.integrations.schedulers.volcano import setup as volcano
from pulumi_batchml.integrations.schedulers.yunikorn import setup as yunikorn

KARPENTER = "karpenter"
CLUSTER_AUTOSCALER = "cluster-autoscaler"
KARMADA_SCHEDULER = "karmada-scheduler"
KARMADA_MANAGER = "karmada-controller-manager"
KARMADA_WEBHOOK = "karmada-webhook"
GUARD = "batchml-guard"

DEPLOYMENTS = (("apps", "Deployment"), ("extensions", "Deployment"), ("apps", "StatefulSet"))

# How each image's name ends. A mirror may rename it, so the Deployment's own name counts too.
_IMAGES = {
    TRAINING: r"training-operator",
    MPI: r"mpi-operator",
    RAY: r"kuberay[/-]operator",
    SPARK: r"spark-operator(?:[/-]controller)?",
    TRAINER: r"trainer-controller-manager",
    JOBSET: r"jobset(?:-controller(?:-manager)?)?",
    volcano.SCHEDULER: r"(?:vc|volcano)-scheduler",
    volcano.ADMISSION: r"vc-webhook-manager|volcano-admission",
    yunikorn.SCHEDULER: r"yunikorn[:-]scheduler",
    yunikorn.ADMISSION: r"yunikorn[:-]admission(?:-controller)?",
    KaiSetup.program: r"kai-scheduler(?:/scheduler|/operator|-default)?|kai-operator",
    CoschedulingSetup.program: r"scheduler-plugins(?:/kube)?-scheduler",
    KARPENTER: r"karpenter(?:/controller)?",
    **{
        name: name
        for name in (CLUSTER_AUTOSCALER, KARMADA_SCHEDULER, KARMADA_MANAGER, KARMADA_WEBHOOK, GUARD)
    },
}
_PATTERNS = {
    program: re.compile(rf"(?:^|/)(?:{pattern})(?:$|[:@]|-v?\d|-latest|-amd64|-arm64)")
    for program, pattern in _IMAGES.items()
}
_VERSION = re.compile(r"[:-]v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?[^/]*$")
_CONTAINERS = ("spec", "template", "spec", "containers")
_SHAPE = {"args": list, "command": list, "env": [{"name": str}]}


def read_controllers(inventory: Inventory) -> list[Controller]:
    found = []
    for entry in inventory.of(*DEPLOYMENTS):
        containers = entry.at(*_CONTAINERS)
        if is_unknown(containers) and (program := _program(entry, containers, is_first=True)):
            found.append(Controller(program, entry, (), None, [containers], containers))
        for index, container in enumerate(containers if isinstance(containers, list) else ()):
            if program := _program(entry, container, is_first=index == 0):
                with inventory.reading(entry):
                    found += _controller(program, entry, index, inventory)
    return found


def _program(entry: Entry, container: Any, is_first: bool) -> str | None:
    if (image := dig(container, "image")) is None:  # A patch, which shows only some of its flags.
        return None
    names = [image] if isinstance(image, str) else []
    for name in [*names, entry.name] if is_first else names:
        for program, pattern in _PATTERNS.items():
            if pattern.search(name):
                return program
    return None


def _controller(program: str, entry: Entry, index: int, inventory: Inventory) -> list[Controller]:
    path = (*_CONTAINERS, index)
    container = check_shape(entry.value, path, _SHAPE)
    words = list(_words(container))
    if program == SPARK and any(isinstance(w, str) and w == "webhook" for w in words):
        return []
    if program == RAY and any(
        mentions(word, "-config") and re.match("--?config(=|$)", word) for word in words
    ):
        words = _ray_configuration(entry, inventory)
    image = container["image"]
    match = _VERSION.search(image.partition("@")[0]) if isinstance(image, str) else None
    version = tuple(int(number or 0) for number in match.groups()) if match else None
    listed = container.get("env")
    env = attempt(_variables, listed, entry)
    return [Controller(program, entry, path, version, words, env)]


def _variables(listed: Sequence[Manifest] | None, entry: Entry) -> Manifest:
    return {
        variable["name"]: Unknown(f"the variable {variable['name']}", entry)
        if "valueFrom" in variable
        else variable.get("value", "")
        for variable in listed or ()
        if variable.get("name")
    }


def _words(container: Manifest) -> Iterator[Any]:
    for part in (container.get("command"), container.get("args")):
        for word in [part] if is_unknown(part) else part or ():
            if is_unknown(word):
                yield word
            elif re.search(r"\s-", text := label_text(word)):  # A line for a shell.
                yield from shlex.split(text) if text.count("'") % 2 == 0 else text.split()
            else:
                yield text


def _ray_configuration(entry: Entry, inventory: Inventory) -> list[Any]:
    """With --config, KubeRay ignores its other flags."""
    for holder, key, text in config_texts(inventory):
        if mentions(text, "config.ray.io") and holder.shares_namespace(entry.namespace):
            config = parse_config(text, key)
            return [
                f"--batch-scheduler={dig(config, 'batchScheduler') or ''}",
                f"--enable-batch-scheduler={dig(config, 'enableBatchScheduler')}",
                f"--watch-namespace={dig(config, 'watchNamespace') or ''}",
            ]
    return [Unknown("the file that --config names", entry)]
