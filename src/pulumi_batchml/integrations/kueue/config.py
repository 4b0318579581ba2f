"""Kueue's Configuration: which jobs it manages, and what it counts of their pods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.core.kube.config_text import parse_config
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import Resources, total
from pulumi_batchml.core.kube.shapes import LABEL_SELECTOR, check_shape, parse_amounts
from pulumi_batchml.core.kube.unknown import UndecidedError, Unknown, is_unknown, known
from pulumi_batchml.core.schedulers.setup import CONFIG_MAP, config_texts, mentions
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.kueue.exceptions import BUILT_ON_PODS, POD
from pulumi_batchml.integrations.kueue.keys import CONFIG_GROUP

NAMESPACE_NAME = "kubernetes.io/metadata.name"

_SHAPE = {
    "manageJobsWithoutQueueName": bool,
    "managedJobsNamespaceSelector": LABEL_SELECTOR,
    "integrations": {"frameworks": [str], "externalFrameworks": [str]},
    "resources": {
        "excludeResourcePrefixes": [str],
        "transformations": [{"input": str, "multiplyBy": str, "outputs": dict}],
    },
}


@dataclass(frozen=True)
class Setting:
    """A value, and where it stands."""

    entry: Entry
    path: KeyPath
    value: Any


def config_files(inventory: Inventory) -> list[Setting]:
    files = [Setting(e, (), e.value) for e in inventory.of((CONFIG_GROUP, "Configuration"))]
    for entry in inventory.of(CONFIG_MAP):
        if "kueue" in entry.name and is_unknown(data := entry.at("data")):
            files.append(Setting(entry, ("data",), data))
    return files + [
        Setting(entry, ("data", key), text)
        for entry, key, text in config_texts(inventory)
        if mentions(text, CONFIG_GROUP) or (is_unknown(text) and "kueue" in entry.name)
    ]


def parsed(file: Setting) -> Any:
    value = file.value if isinstance(file.value, dict) else parse_config(file.value, "config")
    return check_shape(value, (), _SHAPE)


class Config:
    """With Kueue's defaults for what it leaves out."""

    def __init__(self, entry: Entry, written: Manifest) -> None:
        self.entry, self._written = entry, written

    @property
    def frameworks(self) -> Sequence[str]:
        named = dig(self._written, "integrations", "frameworks") or ["batch/job"]
        return [*named, POD] if any(name in BUILT_ON_PODS[1:] for name in named) else named

    def has_external(self, job: Entry) -> bool:
        """Whether some other controller makes Workloads for its kind."""
        group, _, version = str(job.at("apiVersion")).rpartition("/")
        external = dig(self._written, "integrations", "externalFrameworks") or ()
        return f"{job.kind[1]}.{version}.{group}" in external

    @property
    def manages_unlabelled(self) -> bool:
        return bool(self._written.get("manageJobsWithoutQueueName"))

    @property
    def namespaces(self) -> Mapping[str, Any]:
        """The selector of those that it manages."""
        if (selector := self._written.get("managedJobsNamespaceSelector")) is not None:
            return dict(known(selector))
        spared = ["kube-system", self._written.get("namespace") or "kueue-system"]
        return {
            "matchExpressions": [{"key": NAMESPACE_NAME, "operator": "NotIn", "values": spared}]
        }

    @property
    def ignores_uncovered(self) -> bool:
        return bool(dig(self._written, "resources", "quotaCheckStrategy") == "IgnoreUndeclared")

    def charged(self, requests: Resources) -> Resources:
        """What a pod takes of a quota."""
        resources = self._written.get("resources") or {}
        prefixes = tuple(resources.get("excludeResourcePrefixes") or ())
        kept = {name: n for name, n in requests.items() if not name.startswith(prefixes)}
        retained, made = dict(kept), []
        for one in resources.get("transformations") or ():
            if (name := one.get("input")) not in kept:
                continue
            amount = kept[name] * kept.get(one.get("multiplyBy"), UNIT)
            made.append({k: -(-amount * n // UNIT**2) for k, n in self._outputs(one).items()})
            if one.get("strategy") == "Replace":
                retained.pop(name, None)
        return total([retained, *made])

    def _outputs(self, transformation: Manifest) -> Resources:
        try:
            return parse_amounts(transformation.get("outputs"), ())
        except InputError:  # Kueue also takes negative factors.
            what = f"what Kueue's config makes of {transformation['input']}"
            raise UndecidedError(Unknown(what)) from None


def read_config(files: Sequence[Setting]) -> Config | None:
    """None if it is absent or cannot be read, or if there are several that differ."""
    try:
        found = [(file.entry, parsed(file)) for file in files]
        configs = [pair for pair in found if dig(pair[1], "kind") == "Configuration"]
        if configs and all(written == configs[0][1] for _, written in configs[1:]):
            return Config(*configs[-1])
    except (InputError, UndecidedError):
        pass
    return None
