"""The kinds of an integration that are no jobs."""

from collections.abc import Sequence
from dataclasses import dataclass

from pulumi_batchml.core.kube.inventory import Kind
from pulumi_batchml.integrations import registry


@dataclass(frozen=True)
class OwnKinds:
    """A folder's `detect` provides one, if its rules read such kinds."""

    groups: Sequence[str]
    """API groups of which every kind is read from a live cluster."""
    judged_domain: str | None = None
    """How the API groups end whose objects are worth checking with no job beside them."""
    cluster_wide: Sequence[Kind] = ()
    """Kinds in no namespace, of which one object hides another of its name."""
    unlisted: Sequence[Kind] = ()
    """Kinds of those groups that only repeat what the jobs say."""


def own_kinds() -> tuple[OwnKinds, ...]:
    return registry.provided("detect", OwnKinds)
