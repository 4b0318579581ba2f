"""Where a gang demands one of Volcano's network tiers. That is all of its `details`."""

from pulumi_batchml.core.kube.objects import KeyPath, Manifest
from pulumi_batchml.core.kube.shapes import check_shape
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.core.model.gang import Gang


def hard_topology(gang: Gang) -> KeyPath | None:
    path: KeyPath | None = gang.details
    return path


def hard_topology_at(job: Manifest, path: KeyPath) -> KeyPath | None:
    """`path`, if the network topology there is hard, as it is by default."""
    topology = check_shape(job, path, {"mode": str})
    return attempt(lambda: path if topology and topology.get("mode") != "soft" else None)
