"""YuniKorn's settings, and where its placement rules put a job."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from pulumi_batchml.core.kube.inventory import DEFAULT_NAMESPACE, Entry, Inventory
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.core.schedulers.setup import CONFIG_MAP, Setup
from pulumi_batchml.integrations.schedulers.yunikorn.config import (
    FILE,
    YuniKornConfig,
    YuniKornQueue,
    parse_yunikorn_config,
)
from pulumi_batchml.integrations.schedulers.yunikorn.config_validation import ROOT
from pulumi_batchml.integrations.schedulers.yunikorn.read import YUNIKORN

SCHEDULER = "yunikorn-scheduler"
ADMISSION = "yunikorn-admission"
CONFIG_PATH = ("data", FILE)

_FALLBACK = f"{ROOT}.default"


class _UnforeseeableError(Exception):
    """The queue depends on who submits the job."""


class YuniKornSetup(Setup):
    """Everything is in two ConfigMaps, of which yunikorn-configs wins key by key."""

    family = YUNIKORN
    program = SCHEDULER
    queues_are_one_file = True

    def _read(self, inventory: Inventory) -> None:
        found = (inventory.find(CONFIG_MAP, f"yunikorn-{name}") for name in ("configs", "defaults"))
        self._maps = [entry for entry in found if entry]
        self.config_entry = self.holder_of(FILE)
        self.queues = attempt(lambda: _as_jobs_see(self.config.queues) if self.config else {})

    @property
    def has_settings(self) -> bool:
        return bool(self._maps)

    def holder_of(self, key: str) -> Entry | None:
        return next((entry for entry in self._maps if entry.at("data", key) is not None), None)

    def setting(self, key: str) -> Any:
        holder = self.holder_of(key)
        return holder.at("data", key) if holder else None

    @cached_property
    def config(self) -> YuniKornConfig | None:
        if self.config_entry is None:
            return None
        return parse_yunikorn_config(self.setting(FILE), self.config_entry)

    @property
    def admission(self) -> Controller | None:
        return self._programs.get(ADMISSION)

    @property
    def has_all_queues(self) -> bool:
        return is_unknown(self.queues) or bool(self.queues)

    @property
    def own_queues(self) -> list[Queue]:
        queues = () if is_unknown(self.queues) else self.queues.values()
        return [queue for queue in queues if queue.pool and queue.parent == ROOT]

    def leaves_of(self, queue: Queue) -> list[Queue]:
        return [leaf for leaf in self.queues.values() if leaf.parent == queue.name] or [queue]

    def queue_name(self, gang: Gang) -> str | None:
        """Where the job lands, or else the queue that it asks for in vain."""
        asked = gang.queue and _qualified(gang.queue, ROOT)
        if self.config is None:
            return asked
        try:
            placed = self._place(gang)
        except _UnforeseeableError:
            return None
        return None if self.config.fault else placed.name if placed else asked or _FALLBACK

    def queue_of(self, gang: Gang) -> YuniKornQueue | None:
        if self.config is None or (name := self.queue_name(gang)) is None:
            return None
        return self._place(gang) or self.config.queues.get(name)

    def is_gated(self, gang: Gang) -> bool:
        """Whether our gate lets it in, and so gives each of its runs an application."""
        queue = self.queue_of(gang)
        return bool(queue and queue.is_gated)

    def fallback(self) -> YuniKornQueue | None:
        """Where a job goes that no rule places."""
        return self.config.queues.get(_FALLBACK) if self.config else None

    def _place(self, gang: Gang) -> YuniKornQueue | None:
        config = self.config or YuniKornConfig()
        # The gate picks the leaf, whichever the job names.
        named = self.queues.get(".".join((gang.queue or "").split(".")[:2]))
        if isinstance(named, YuniKornQueue) and named.is_gated:
            return named
        for rule in config.rules:
            queue = self._apply(rule, gang, config.queues, as_parent=False)
            if queue and queue.is_leaf and queue.admits_anyone:
                return queue
        return None

    def _apply(
        self, rule: Manifest, gang: Gang, queues: Mapping[str, YuniKornQueue], as_parent: bool
    ) -> YuniKornQueue | None:
        if not (name := _name_by(rule, gang)):
            return None
        if "parent" in rule and not name.lower().startswith(f"{ROOT}."):
            parent = self._apply(rule["parent"], gang, queues, as_parent=True)
            if parent is None:
                return None
            name = _qualified(name, parent.name)
        queue = queues[ROOT]
        for step in _qualified(name, ROOT).split(".")[1:]:
            if known := queues.get(f"{queue.name}.{step}"):
                queue = known
            elif rule.get("create") and (not queue.is_leaf or queue.name not in queues):
                queue = queue.child({**queue.template, "name": step, "parent": as_parent})
            else:
                return None
        return queue


def _as_jobs_see(queues: Mapping[str, YuniKornQueue]) -> dict[str, YuniKornQueue]:
    """A queue behind the gate stands for its leaves."""
    gated = {name for name, queue in queues.items() if queue.is_gated}
    return {
        name: replace(queue, is_leaf=True) if name in gated else queue
        for name, queue in queues.items()
        if queue.parent not in gated
    }


def _name_by(rule: Manifest, gang: Gang) -> str | None:
    kind = rule["name"].lower()
    if kind == "provided" and not gang.queue:
        return None
    if rule.get("filter") or kind == "user" or (kind == "tag" and rule["value"] != "namespace"):
        raise _UnforeseeableError
    if kind == "tag":
        return gang.namespace or DEFAULT_NAMESPACE
    return gang.queue if kind == "provided" else str(rule["value"])


def _qualified(name: str, parent: str) -> str:
    name = name.lower()
    return (
        name
        if name == ROOT or name.startswith(f"{ROOT}.")
        else f"{parent}.{name.replace('.', '_dot_')}"
    )


PROVIDES = (YuniKornSetup,)
