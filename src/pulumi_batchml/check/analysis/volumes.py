"""The storage behind the claims that pods mount."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pulumi_batchml.check.analysis.made_pods import Pod
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.core.jobs.products import Claim, mappings, texts
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import HOSTNAME, ZONE, label_text
from pulumi_batchml.core.kube.quantity import parse_quantity
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.errors import InputError

CLAIM, VOLUME = ("", "PersistentVolumeClaim"), ("", "PersistentVolume")
CLASS = ("storage.k8s.io", "StorageClass")
MANY_NODES = frozenset(["ReadWriteMany", "ReadOnlyMany"])

EBS = (
    "ebs.csi.aws.com",
    "ebs.csi.eks.amazonaws.com",
    "kubernetes.io/aws-ebs",
    "awsElasticBlockStore",
)
_LOCAL = ("rancher.io/local-path", "local")
_SHARED = ("efs", "fsx", "s3", "nfs", "filecache", "cephfs", "juicefs", "lustre", "hostPath")
"""In the names of drivers that attach nothing, so that no one enforces ReadWriteOnce."""
_ZONE_KEYS = (
    ZONE,
    "failure-domain.beta.kubernetes.io/zone",
    "topology.ebs.csi.aws.com/zone",
    "topology.ebs.csi.eks.amazonaws.com/zone",
)
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


@dataclass(frozen=True, eq=False)
class Volume:
    """A claim, with as much of its volume and its class as the input holds."""

    claim: Claim
    entry: Entry | None
    """None if it is made for the job, or is not in the input."""
    pod: Pod
    inventory: Inventory

    @property
    def name(self) -> str:
        return self.claim.name

    @property
    def holder(self) -> Entry:
        """The object in which to change it."""
        return self.entry or self.pod.role.entry or self.pod.job

    @property
    def is_absent(self) -> bool:
        return self.entry is None and self.claim.spec is None

    @property
    def is_new(self) -> bool:
        """False for one that was saved from a cluster."""
        return not (self.entry and self.entry.at("status", "phase"))

    @property
    def related(self) -> list[Entry | None]:
        return [self.entry, self.bound, self.storage_class]

    def at(self, *path: str) -> Any:
        return known(self.entry.at("spec", *path) if self.entry else dig(self.claim.spec, *path))

    @property
    def size(self) -> int | None:
        try:
            return parse_quantity(self.at("resources", "requests", "storage"))
        except InputError:
            return None

    @property
    def modes(self) -> frozenset[str]:
        return texts(self.at("accessModes"))

    @cached_property
    def bound(self) -> Entry | None:
        """The PersistentVolume that it names, or that names it."""
        if name := self.at("volumeName"):
            return self.inventory.find(VOLUME, str(name))
        for one in self.inventory.of(VOLUME) if self.entry else ():
            name, namespace = (one.at("spec", "claimRef", key) for key in ("name", "namespace"))
            if name == self.name and self.pod.job.shares_namespace(namespace):
                return one
        return None

    @cached_property
    def storage_class(self) -> Entry | None:
        if (name := self.at("storageClassName")) is not None:
            return self.inventory.find(CLASS, str(name))
        classes = self.inventory.of(CLASS)
        marked = [c for c in classes if label_text(c.annotations.get(_DEFAULT_CLASS)) == "true"]
        return marked[0] if len(marked) == 1 else None

    @property
    def class_name(self) -> str | None:
        return self.storage_class.name if self.storage_class else self.at("storageClassName")

    @cached_property
    def is_provisioned(self) -> bool:
        """Whether its class is yet to make its volume, since none in the input could be its."""
        spare = (
            one
            for one in self.inventory.of(VOLUME)
            if one.at("spec", "storageClassName") == self.class_name
            and not one.at("spec", "claimRef")
            and self.modes <= texts(one.at("spec", "accessModes"))
        )
        return not (self.at("volumeName") or self.bound or any(spare))

    @cached_property
    def driver(self) -> str | None:
        """Its CSI driver or provisioner, or the key of a built-in type."""
        if self.bound:
            built_in = (
                k for k in (*EBS, *_LOCAL, *_SHARED) if self.bound.at("spec", k) is not None
            )
            name = self.bound.at("spec", "csi", "driver") or next(built_in, None)
        else:
            name = self.storage_class and self.storage_class.at("provisioner")
        return str(name) if name else None

    @property
    def is_for_one_node(self) -> bool | None:
        """None: that is up to a driver that is not known."""
        modes = texts(self.bound.at("spec", "accessModes")) if self.bound else self.modes
        if modes & MANY_NODES or any(word in (self.driver or "") for word in _SHARED):
            return False
        return True if self.driver in EBS or self.is_local else None

    @property
    def is_local(self) -> bool:
        """Whether the scheduler knows that it is on one node, and takes its pods there."""
        keys = (one.get("key") for term in self._terms for one in term)
        return self.driver in _LOCAL or HOSTNAME in keys

    @cached_property
    def zones(self) -> frozenset[str] | None:
        """Those that it is in, or may be made in. None: any."""
        allowed = [
            [
                texts(one.get("values"))
                for one in term
                if one.get("key") in _ZONE_KEYS and one.get("operator", "In") == "In"
            ]
            for term in self._terms
        ]
        if allowed and all(allowed):
            return frozenset().union(*(frozenset.intersection(*term) for term in allowed))
        marks = (self.bound.labels.get(key) for key in _ZONE_KEYS[:2]) if self.bound else ()
        return next((frozenset(str(mark).split("__")) for mark in marks if mark), None)

    @cached_property
    def _terms(self) -> list[list[Any]]:
        if self.bound:
            terms = self.bound.at("spec", "nodeAffinity", "required", "nodeSelectorTerms")
            return [mappings(term.get("matchExpressions")) for term in mappings(terms)]
        if not (self.storage_class and self.is_provisioned):
            return []
        terms = self.storage_class.at("allowedTopologies")
        return [mappings(term.get("matchLabelExpressions")) for term in mappings(terms)]


def volumes_of(pod: Pod, snapshot: Snapshot) -> Iterator[Volume]:
    inventory = snapshot.inventory
    for claim in {claim.name: claim for claim in pod.claims}.values():
        is_named = claim.spec is None
        entry = inventory.find(CLAIM, claim.name, pod.job.namespace) if is_named else None
        yield Volume(claim, entry, pod, inventory)
