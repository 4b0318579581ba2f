"""The Volcano scheduler's configuration file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pulumi_batchml.core.kube.config_text import parse_config
from pulumi_batchml.core.kube.shapes import check_shape
from pulumi_batchml.core.kube.source import FileError
from pulumi_batchml.errors import InputError, suggest

FILE = "volcano-scheduler.conf"
EVICTING_ACTIONS = ("preempt", "reclaim", "shuffle", "gangpreempt", "gangreclaim")
ACTIONS = ("enqueue", "allocate", "backfill", *EVICTING_ACTIONS)
PLUGINS = (
    "binpack", "capacity", "cdp", "conformance", "deviceshare", "drf", "extender", "gang",
    "network-topology-aware", "nodegroup", "nodeorder", "numa-aware", "overcommit", "pdb",
    "predicates", "priority", "proportion", "rescheduling", "resource-strategy-fit",
    "resourcequota", "sla", "task-topology", "tdm", "usage",
)  # fmt: skip

_SHAPE = {"actions": str, "tiers": [{"plugins": [{"name": str}]}]}


@dataclass(frozen=True)
class VolcanoConfig:
    """Empty, with a `fault`, if the scheduler would not load it."""

    actions: tuple[str, ...] = ()
    plugins: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    fault: str | None = None
    tiers: tuple[tuple[str, ...], ...] = ()
    """The plugins' names."""

    @property
    def reclaims(self) -> bool:
        return "reclaim" in self.actions or "gangreclaim" in self.actions

    @property
    def is_hierarchical(self) -> bool:
        return self.plugins.get("capacity", {}).get("enableHierarchy") is True

    def admits_by(self, plugin: str) -> bool:
        """Whether the plugin has a say in which gangs get pods."""
        is_on = (
            plugin in self.plugins and self.plugins[plugin].get("enableJobEnqueued") is not False
        )
        return is_on and "enqueue" in self.actions


def parse_volcano_config(text: object) -> VolcanoConfig:
    try:
        return _parse(text)
    except FileError as error:
        return VolcanoConfig(fault=f"its line {error.line or 1} {error.problem}")
    except InputError as error:
        return VolcanoConfig(fault=str(error))


def _parse(text: object) -> VolcanoConfig:
    config = parse_config(text, FILE)
    if not isinstance(config, dict):
        raise InputError("it is not text with actions and tiers")
    check_shape(config, (), _SHAPE)
    actions = tuple(action.strip() for action in (config.get("actions") or "").split(","))
    for action in actions:
        if action not in ACTIONS:
            raise InputError(f"there is no action {action!r} ({suggest(action, ACTIONS)})")
    plugins: dict[str, Any] = {}
    tiers = []
    for tier in config.get("tiers") or ():
        named = {plugin.get("name") or "": plugin for plugin in tier.get("plugins") or ()}
        if "proportion" in named and named.get("drf", {}).get("enableHierarchy"):
            raise InputError("drf has enableHierarchy in the same tier as proportion")
        plugins |= named
        tiers.append(tuple(named))
    return VolcanoConfig(actions, plugins, tiers=tuple(tiers))
