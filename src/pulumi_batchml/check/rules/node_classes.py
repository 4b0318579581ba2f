"""Rules that compare a node class with the pods that will run on its nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pulumi_batchml.check.analysis.daemons import Daemon
from pulumi_batchml.check.analysis.fit import GangFit, RoleFit
from pulumi_batchml.check.analysis.machines import Choice, Machine
from pulumi_batchml.check.analysis.pool_advice import larger_disk, more_pods
from pulumi_batchml.check.analysis.pool_versions import NODE_CLASS_KINDS
from pulumi_batchml.check.analysis.pools import NODE, Pool
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.check.rules.subjects import fits, gang_fault, when
from pulumi_batchml.core.catalog.offer import EFA_ONLY
from pulumi_batchml.core.kube.empty_dirs import size_limit
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import label_text
from pulumi_batchml.core.kube.quantity import UNIT, format_quantity
from pulumi_batchml.core.kube.resources import EFA, PODS, STORAGE, describe
from pulumi_batchml.core.kube.shapes import parse_amounts
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, known
from pulumi_batchml.core.model.gang import Role

_CLASS_NAME = (*NODE, "nodeClassRef", "name")
_VPC_CNI = "aws-node"
_ON_EVERY_NODE = (_VPC_CNI, "kube-proxy")
_LOCAL_DISKS = "/mnt/k8s-disks"
_PUBLIC = "associatePublicIPAddress"
_PRIVATE = f"remove {_PUBLIC}, and give the nodes private subnets with a NAT gateway"


@dataclass(eq=False)
class _Used:
    """A pool whose node class is in the input, and the roles that can land on it."""

    entry: Entry
    """The node class, or the pool while it is not known which that is."""
    pool: Pool
    landings: list[tuple[GangFit, RoleFit]] = field(default_factory=list)

    @property
    def related(self) -> list[Entry]:
        return [self.pool.entry, *(fit.entry for fit, _ in self.landings)]

    @property
    def dependents(self) -> list[Entry]:
        """The pool, and the jobs that have no other in sight."""
        jobs = (fit.entry for fit, one in self.landings if len(one.landing_pools) == 1)
        return [self.pool.entry, *jobs]

    @property
    def machines(self) -> list[Machine]:
        """The smallest for each role, which Karpenter would launch. With no role, all."""
        choices: list[Choice] = [attempt(self._choice, one) for _, one in self.landings]
        found = dict.fromkeys(choice for choice in choices if not is_unknown(choice) and choice)
        return list(map(self.pool.index.smallest, found)) or list(self.pool.machines)

    def _choice(self, one: RoleFit) -> Choice:
        return one.machines.get(self.pool, 0)


def _used(snapshot: Snapshot) -> list[_Used]:
    """Unlike the rules for gang pools, these matter to a job of one pod too."""
    has_classes = bool(snapshot.inventory.of(*NODE_CLASS_KINDS))
    pools = {
        pool: _Used(pool.node_class.entry or pool.entry, pool)
        for pool in snapshot.pools.values()
        if pool.node_class.entry or (has_classes and is_unknown(pool.at(*_CLASS_NAME)))
    }
    for fit in snapshot.fits if pools else ():
        for one in fit.roles:
            for pool in one.landing_pools:
                if pool in pools:
                    pools[pool].landings.append((fit, one))
    declared = {held.pool for held in snapshot.gang_pools if held.is_declared}
    return [used for used in pools.values() if used.landings or used.pool in declared]


@rule("node-class-scratch-disk", WARNING, _used, KARPENTER)
def scratch_disk(used: _Used, _: Snapshot) -> Iterator[Fault]:
    """Images and scratch data go to /dev/xvdb on Bottlerocket, and to /dev/xvda on Amazon Linux.
    A larger volume on another device leaves that one as it was, and pods are evicted as it fills.

    Fix: set the size on the device that the AMI uses.
    """
    known(used.pool.at(*_CLASS_NAME))
    node_class = used.pool.node_class
    if (unused := node_class.unused_volume) is None:
        return
    if node_class.disks.use_nvme and all(machine.type.nvme_gb for machine in used.machines):
        return
    device, size = node_class.scratch_device, format_quantity(unused.size)
    problem = (
        f"gives {size} to {unused.device}, but its AMI keeps images and scratch data on {device}, "
        f"which has {format_quantity(node_class.scratch_size)}, so pods are evicted when that fills"
    )
    fix = f"change that deviceName to {device}"
    if any(one.device == device for one in node_class.volumes):
        fix = f"set the volumeSize of {device} to {size}"
    yield fault(used.entry, problem, fix, ("spec", "blockDeviceMappings", unused.at), used.related)


def _has_node_class(snapshot: Snapshot) -> bool:
    return any(pool.node_class.entry for pool in snapshot.pools.values())


@rule("gang-scratch-fits-disk", WARNING, when(_has_node_class, fits), KARPENTER)
def scratch_fits(fit: GangFit, _: Snapshot) -> Iterator[Fault]:
    """Karpenter sizes a node by requests alone. An emptyDir's sizeLimit, a higher limit, or a
    hostPath where local NVMe would be, can count on more disk than the node has.

    Fix: give the node class a larger volume or instanceStorePolicy: RAID0.
    """
    for one in fit.roles:
        role = one.role
        expected, wants_nvme = _scratch_of(role)
        for pool, choice in one.machines.items() if expected or wants_nvme else ():
            node_class, machine = pool.node_class, pool.index.smallest(choice)
            if node_class.entry is None:
                continue
            room = machine.room.get(STORAGE, 0)
            if expected > room:
                problem = (
                    f"lets each {role.name} pod write {describe(STORAGE, expected)}, but a "
                    f"{machine.name} of pool {pool.name} has {describe(STORAGE, room)}, so it is "
                    "evicted before that"
                )
                fix = larger_disk(pool, machine, expected) or "use a type with larger local disks"
            elif wants_nvme and not (node_class.disks.use_nvme or node_class.at("userData")):
                problem = (
                    f"mounts {_LOCAL_DISKS} in its {role.name} pods, but pool {pool.name} sets up "
                    "no local disks there, so they write to the root volume"
                )
                fix = f"set instanceStorePolicy: RAID0 in {node_class.entry.reference}"
            else:
                continue
            yield gang_fault(fit.gang, problem, fix, (), [pool.entry, node_class.entry], role=role)
            return


def _scratch_of(role: Role) -> tuple[int, bool]:
    """How much its limits let a pod write, and whether it looks for the node's local disks."""
    pod, sizes, wants_nvme = role.pod_spec, [0], False
    for volume in pod.get("volumes") or ():
        if "emptyDir" in volume and not dig(volume, "emptyDir", "medium"):
            sizes.append(size_limit(volume))
        elif "hostPath" in volume:
            wants_nvme |= str(dig(volume, "hostPath", "path")).startswith(_LOCAL_DISKS)
    if STORAGE not in role.requests:
        return sum(sizes), wants_nvme
    limits = (parse_amounts(dig(one, "resources", "limits"), ()) for one in pod["containers"])
    # The kubelet evicts a pod at its containers' limits, whatever its volumes allow.
    return sum(one.get(STORAGE, 0) for one in limits) or sum(sizes), wants_nvme


@rule("node-class-max-pods", WARNING, _used, KARPENTER, decides_fit=True)
def max_pods(used: _Used, snapshot: Snapshot) -> Iterator[Fault]:
    """maxPods counts the pods of DaemonSets, and EKS runs aws-node and kube-proxy on each node.
    Above what a type's interfaces hold, it places pods that the VPC CNI then gives no address.

    Fix: remove kubelet.maxPods. For more pods than that gives, turn on prefix delegation.
    """
    pool = used.pool
    if pool.kubelet.max_pods is None and not pool.kubelet.pods_per_core:
        return
    holder, path = pool.kubelet_holder
    names = {daemon.entry.name for daemon in snapshot.daemons}
    unseen = [name for name in _ON_EVERY_NODE if name not in names]
    for machine in used.machines:
        key, fix = more_pods(pool, machine)
        pods, left = (one.get(PODS, 0) // UNIT for one in (machine.capacity, machine.room))
        allows = f"allows {describe(PODS, pods * UNIT)} on a {machine.name} by {key}"
        cni = next((one for one in pool.daemons_on(machine) if one.entry.name == _VPC_CNI), None)
        if left <= len(unseen) and Complete.REST not in snapshot.complete:
            problem = f"{allows}, which leaves none for a job beside the DaemonSets of EKS"
            yield fault(holder, problem, fix, (*path, key), used.dependents)
            return
        if cni and pods > machine.type.max_pods and _gives_single_addresses(cni):
            problem = (
                f"{allows}, whose interfaces have addresses for {machine.type.max_pods}, so any "
                "more stay in ContainerCreating"
            )
            fix = (
                f"remove kubelet.maxPods, or set ENABLE_PREFIX_DELEGATION to true in "
                f"{cni.entry.reference}"
            )
            yield fault(holder, problem, fix, (*path, "maxPods"), [cni.entry, pool.entry])
            return


def _gives_single_addresses(cni: Daemon) -> bool:
    container = cni.pod_spec["containers"][0]
    for variable in container.get("env") or ():
        if variable.get("name") == "ENABLE_PREFIX_DELEGATION":
            return label_text(variable.get("value")) == "false"
    return not container.get("envFrom")


@rule("node-class-interfaces", ERROR, _used, "Karpenter 1.14.1", decides_fit=True)
def interfaces(used: _Used, _: Snapshot) -> Iterator[Fault]:
    """The API server refuses networkInterfaces with no primary one of the type `interface`, with
    two in one place, or with two efa-only ones on a card.

    Fix: correct the list.
    """
    if not (listed := used.pool.node_class.interfaces):
        return
    places = [(one.card, one.device) for one in listed]
    cards = [one.card for one in listed if one.type == EFA_ONLY]
    if (0, 0, "interface") not in listed:
        problem = "has no primary interface that takes an IP address"
        fix = "list {networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}"
        fix += ", and move what is there to deviceIndex 1" * ((0, 0) in places)
    elif twice := [place for place in places if places.count(place) > 1]:
        problem = "lists two interfaces at networkCardIndex {}, deviceIndex {}".format(*twice[0])
        fix = "remove the second"
    elif crowded := [card for card in cards if cards.count(card) > 1]:
        problem = f"lists two efa-only interfaces on network card {crowded[0]}"
        fix = "remove the second"
    else:
        return
    path = ("spec", "networkInterfaces")
    yield fault(used.entry, f"{problem}, so the API server refuses it", fix, path, used.dependents)


@rule("node-class-public-ip", ERROR, _used, KARPENTER, unless=(interfaces.id,), decides_fit=True)
def public_ip(used: _Used, snapshot: Snapshot) -> Iterator[Fault]:
    """EC2 gives no public IP to an instance that starts with several network interfaces. Karpenter
    attaches all of a type's EFA devices if a pod asks for one. A warning where the others are
    efa-only, or the job can use other nodes.

    Fix: remove associatePublicIPAddress, and use private subnets.
    """
    pool, path = used.pool, ("spec", _PUBLIC)
    if not pool.node_class.at(_PUBLIC):
        return
    listed, refusal = pool.node_class.interfaces, "and EC2 refuses to launch that"
    if len(listed) > 1:
        problem = f"asks for a public IP and {len(listed)} network interfaces, {refusal}"
        severity = error_if(sum(one.type != EFA_ONLY for one in listed) > 1)
        yield fault(used.entry, problem, _PRIVATE, path, used.dependents, severity)
    for fit, one in () if listed else used.landings:
        if EFA not in one.role.requests or not (choice := one.machines.get(pool)):
            continue
        devices = [machine.type.efa_devices for _, machine in pool.index.each(choice)]
        if max(devices) > 1:
            is_confined = one.placement.is_confined or Complete.PLATFORM in snapshot.complete
            is_certain = min(devices) > 1 and len(one.machines) == 1 and is_confined
            problem = f"asks for a public IP on nodes with several EFA interfaces, {refusal}"
            related = [fit.entry, pool.entry]
            yield fault(used.entry, problem, _PRIVATE, path, related, error_if(is_certain))
