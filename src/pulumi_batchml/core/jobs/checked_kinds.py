"""What a kind's `read` provides for objects that are checked, but that `prepare` does not take."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.kube.inventory import Entry, Kind
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.model.gang import Gang


@dataclass(frozen=True)
class Reader:
    kind: Kind
    read: Callable[[Entry, Surroundings], Gang | None]
    holds: Literal["a gang", "any pods", "a template"] = "a gang"
    """Any pods are a gang only if they are marked so. A template is what jobs refer to."""


@dataclass(frozen=True)
class Timer:
    """An object that makes a job of its own API group now and then."""

    kind: Kind
    makes: str
    spec: KeyPath
    """Where it keeps that job's spec."""


class MissingTemplateError(Exception):
    """The template that a job refers to is not among the objects. The kind's own rule says so."""
