"""How a scheduler is told which pods belong together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from pulumi_batchml.agent.gate.model import Group, Pod
from pulumi_batchml.core.kube.objects import Manifest

_NO_MARKS: Mapping[str, str] = {}


@dataclass(frozen=True)
class Grouping:
    """By default, each pod is a gang by itself."""

    name: str
    """As pods' `schedulerName`."""
    pod_groups: ClassVar[str | None] = None
    """The apiVersion of its PodGroups."""
    groups_every_pod: ClassVar[bool] = False
    """Whether it gives each pod a PodGroup in time, so that one with none is not yet ready."""
    own_gates: ClassVar[frozenset[str]] = frozenset()
    """The scheduling gates that it lifts itself, once ours has gone."""

    def group_of(self, pod: Manifest) -> str | None:
        """The name that the pods of one gang share: that of their PodGroup, if there is one."""
        return None

    def subgroup_of(self, pod: Manifest) -> str | None:
        return None

    def is_placeholder(self, pod: Manifest) -> bool:
        return False

    def marks_of(self, pod: Manifest) -> Mapping[str, str]:
        """What `group_from`, and the lifting of its gate, will need of the pod."""
        return _NO_MARKS

    def read_group(self, pod_group: Manifest) -> Group:
        spec = pod_group.get("spec") or {}
        subgroups = {one["name"]: one.get("minMember") or 0 for one in spec.get("subGroups") or ()}
        return Group(spec.get("minMember") or 1, subgroups, None, spec.get("priorityClassName"))

    def group_from(self, pods: Sequence[Pod]) -> Group | None:
        """Where there are no PodGroups. `pods` are a gang's, with its placeholders."""
        return Group()
