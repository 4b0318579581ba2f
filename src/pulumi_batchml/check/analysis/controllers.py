"""Recognising the programs that matter among a cluster's Deployments."""

import functools
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.placement import label_text
from pulumi_batchml.core.kube.shapes import check_shape
from pulumi_batchml.core.kube.unknown import Unknown, attempt, is_unknown
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.integrations import registry

KARPENTER = "karpenter"
CLUSTER_AUTOSCALER = "cluster-autoscaler"
GUARD = "batchml-guard"

DEPLOYMENTS = (("apps", "Deployment"), ("extensions", "Deployment"), ("apps", "StatefulSet"))

_VERSION = re.compile(r"[:-]v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?[^/]*$")
_CONTAINERS = ("spec", "template", "spec", "containers")
_SHAPE = {"args": list, "command": list, "env": [{"name": str}]}


class Program:
    """A controller that the rules know. A folder's `detect` provides one for each of its own."""

    def __init__(self, name: str, image: str | None = None, **defaults: str) -> None:
        """`image`: a pattern for how its image's name ends, where that is not `name`.

        A mirror may rename the image, so the Deployment's own name counts too. `defaults` are, by
        flag, the variables that give it its value where it is left out.
        """
        self.name, self.defaults = name, defaults
        ending = r"(?:$|[:@]|-v?\d|-latest|-amd64|-arm64)"
        self.pattern = re.compile(rf"(?:^|/)(?:{image or name}){ending}")

    def command_line(
        self, words: list[Any], entry: Entry, inventory: Inventory
    ) -> list[Any] | None:
        """The flags that count. None: this container runs another program of the same image."""
        return words


@functools.cache
def programs() -> Mapping[str, Program]:
    own = (
        Program(KARPENTER, r"karpenter(?:/controller)?"),
        Program(CLUSTER_AUTOSCALER),
        Program(GUARD),
    )
    return {one.name: one for one in (*registry.provided("detect", Program), *own)}


def read_controllers(inventory: Inventory) -> list[Controller]:
    found = []
    for entry in inventory.of(*DEPLOYMENTS):
        containers = entry.at(*_CONTAINERS)
        if is_unknown(containers) and (program := _program(entry, containers, is_first=True)):
            found.append(Controller(program.name, entry, (), None, [containers], containers))
        for index, container in enumerate(containers if isinstance(containers, list) else ()):
            if program := _program(entry, container, is_first=index == 0):
                with inventory.reading(entry):
                    found += _controller(program, entry, index, inventory)
    return found


def _program(entry: Entry, container: Any, is_first: bool) -> Program | None:
    if (image := dig(container, "image")) is None:  # A patch, which shows only some of its flags.
        return None
    names = [image] if isinstance(image, str) else []
    for name in [*names, entry.name] if is_first else names:
        for program in programs().values():
            if program.pattern.search(name):
                return program
    return None


def _controller(
    program: Program, entry: Entry, index: int, inventory: Inventory
) -> list[Controller]:
    path = (*_CONTAINERS, index)
    container = check_shape(entry.value, path, _SHAPE)
    if (words := program.command_line(list(_words(container)), entry, inventory)) is None:
        return []
    image = container["image"]
    match = _VERSION.search(image.partition("@")[0]) if isinstance(image, str) else None
    version = tuple(int(number or 0) for number in match.groups()) if match else None
    listed = container.get("env")
    env = attempt(_variables, listed, entry)
    for flag, variable in program.defaults.items():
        if is_unknown(env) or variable in env:
            words.insert(0, f"--{flag}=$({variable})")
    return [Controller(program.name, entry, path, version, words, env)]


def _variables(listed: Sequence[Manifest] | None, entry: Entry) -> Manifest:
    return {one["name"]: _value(one, entry) for one in listed or () if one.get("name")}


def _value(variable: Manifest, entry: Entry) -> Any:
    if "valueFrom" not in variable:
        return variable.get("value", "")
    field = dig(variable, "valueFrom", "fieldRef", "fieldPath")
    is_home = isinstance(field, str) and field == "metadata.namespace"
    return (is_home and entry.namespace) or Unknown(f"the variable {variable['name']}", entry)


def _words(container: Manifest) -> Iterator[Any]:
    for part in (container.get("command"), container.get("args")):
        for word in [part] if is_unknown(part) else part or ():
            if is_unknown(word):
                yield word
            elif re.search(r"\s-", text := label_text(word)):  # A line for a shell.
                yield from shlex.split(text) if text.count("'") % 2 == 0 else text.split()
            else:
                yield text
