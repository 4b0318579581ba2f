"""Whether security groups let the pools' pods ask CoreDNS, which runs on the system nodes."""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network, collapse_addresses

from pulumi_batchml.commands.doctor import network
from pulumi_batchml.commands.doctor.result import Result, ok, problem, unchecked
from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model import labels

_PORT = 53


def dns(target: Target) -> Iterator[Result]:
    if not (own := network.node_groups(target)):  # The check of the groups says why.
        return
    if not (instances := network.system_instances(target)):
        fix = f"see that CoreDNS's nodes admit TCP and UDP {_PORT} from {_ids(own)}"
        yield unchecked("no system node is an EC2 instance of this account", fix)
        return
    pools, subnets = target.pools.values(), network.node_subnets(target)
    usable = [s for s in subnets if any(pool.reaches(s["AvailabilityZone"]) for pool in pools)]
    sources = [subnet["CidrBlock"] for subnet in usable]
    faults: dict[str, None] = {}
    system: list[Manifest] = []
    for instance in instances:
        system += (theirs := network.groups_of(target, instance))
        home = target.ec2("describe_subnets", "Subnets", **{"subnet-id": [instance["SubnetId"]]})
        targets = [subnet["CidrBlock"] for subnet in home]
        if closed := _closed(target, theirs, "IpPermissions", own, sources):
            faults[f"the system nodes' {_ids(theirs)} admits no {closed} from {_ids(own)}"] = None
        if closed := _closed(target, own, "IpPermissionsEgress", theirs, targets):
            faults[f"the pools' {_ids(own)} lets no {closed} out to {_ids(theirs)}"] = None
    if not faults:
        yield ok("the security groups let the pools' pods reach CoreDNS on the system nodes")
        return
    fix = f"allow TCP and UDP {_PORT} from {_ids(own)} to {_ids(system)}, in both groups"
    if _ids(own) != _ids(system):
        tag = f"tag only those {labels.DISCOVERY}={target.spec.cluster.name} and remove that key"
        choose = f"set cluster.securityGroups to [{_ids(system)}], which the system nodes have"
        fix = f"{choose}; or {tag}; or {fix}"
    if sources:
        yield problem(f"{'; '.join(faults)}, so the pools' pods could not reach CoreDNS", fix)
    else:
        yield unchecked(f"{'; '.join(faults)}, unless by the range of a subnet not known here", fix)


def _closed(
    target: Target,
    groups: Sequence[Manifest],
    way: str,
    peers: Sequence[Manifest],
    peer_blocks: Sequence[str],
) -> str:
    """The protocols for which no rule names a group of the peers or covers their addresses."""

    def is_open(protocol: str) -> bool:
        rules = [r for g in groups for r in g.get(way, ()) if network.opens(r, _PORT, protocol)]
        if any(network.names(rule, [peer["GroupId"] for peer in peers]) for rule in rules):
            return True
        allowed = list(collapse_addresses(b for rule in rules for b in _blocks(target, rule)))
        wanted = map(IPv4Network, peer_blocks or ["0.0.0.0/0"])
        return all(any(block.subnet_of(whole) for whole in allowed) for block in wanted)

    closed = " or ".join(one.upper() for one in ("tcp", "udp") if not is_open(one))
    return closed and f"{closed} {_PORT}"


def _blocks(target: Target, rule: Manifest) -> list[IPv4Network]:
    blocks = [one["CidrIp"] for one in rule.get("IpRanges", ())]
    for listed in rule.get("PrefixListIds", ()):
        entries = target.aws("ec2").get_paginator("get_managed_prefix_list_entries")
        blocks += entries.paginate(PrefixListId=listed["PrefixListId"]).search("Entries[].Cidr")
    return [IPv4Network(block, strict=False) for block in blocks if block and ":" not in block]


def _ids(groups: Sequence[Manifest]) -> str:
    return ", ".join(sorted({group["GroupId"] for group in groups}))
