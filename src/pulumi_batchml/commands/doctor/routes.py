"""Whether a node in each of the pools' subnets has a way out of the VPC."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.commands.doctor.network import node_subnets, system_instances
from pulumi_batchml.commands.doctor.result import Result, ok, problem, warning
from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.model import labels

# Those without which a node neither joins nor pulls the images of EKS's own add-ons.
_ENDPOINTS = ("ec2", "ecr.api", "ecr.dkr", "s3")
_NO_ROUTE = "no default route"


def routes(target: Target) -> Iterator[Result]:
    if not (subnets := node_subnets(target)):
        return
    vpcs = {"vpc-id": sorted({subnet["VpcId"] for subnet in subnets})}
    tables = list(target.ec2("describe_route_tables", "RouteTables", **vpcs))
    closed: dict[str, dict[str, Manifest]] = {}
    for name, pool in target.pools.items():
        for subnet in [one for one in subnets if pool.reaches(one["AvailabilityZone"])]:
            if cause := _obstacle(target, name, subnet, _table_of(subnet, tables)):
                closed.setdefault(cause, {})[subnet["SubnetId"]] = subnet
    if not closed:
        yield ok("the pools' subnets have a route out of the VPC")
        return
    system = _system_subnets(target)
    working = [key for key, one in system.items() if _is_private_exit(_table_of(one, tables))]
    choose = f"set cluster.subnets to [{', '.join(working)}], which the system nodes use"
    tag = f"tag only those {labels.DISCOVERY}={target.spec.cluster.name} and remove that key"
    fix = f"{choose}; or {tag}" if working else "route 0.0.0.0/0 to a NAT gateway, or select others"
    for cause, by_id in closed.items():
        detail = f"{', '.join(sorted(by_id))} {'have' if len(by_id) > 1 else 'has'} {cause}"
        if cause == _NO_ROUTE and by_id.keys() <= system.keys():
            reach = "nodes there reach only what the system nodes beside them do"
        elif cause == _NO_ROUTE and _have_endpoints(target, list(by_id.values()), tables):
            reach = "nodes there reach only the VPC's endpoints"
        else:
            yield problem(f"{detail}, so nodes there would be paid for and never be ready", fix)
            continue
        mirror = "in a private cluster, keep every image in a registry that they reach"
        yield warning(f"{detail}, so {reach}", f"{mirror}; otherwise {fix}")


def _obstacle(target: Target, pool: str, subnet: Manifest, table: Manifest) -> str | None:
    route = _default_route(table)
    if route is None:
        return _NO_ROUTE
    if route.get("State") == "blackhole":
        return "a default route whose target is gone"
    if _is_private_exit(table):
        return None
    if target.pools[pool].efa:
        return "only an internet gateway, and a node with EFA gets no public address"
    chosen = dig(target.node_classes.get(pool), "spec", "associatePublicIPAddress")
    is_public = subnet.get("MapPublicIpOnLaunch") if chosen is None else chosen
    return None if is_public else "only an internet gateway, and nodes get no public address"


def _table_of(subnet: Manifest, tables: Sequence[Manifest]) -> Manifest:
    """Its own, or else the VPC's main one."""
    in_vpc = [table for table in tables if table["VpcId"] == subnet["VpcId"]]
    links = [(link, table) for table in in_vpc for link in table.get("Associations", ())]
    own = [table for link, table in links if link.get("SubnetId") == subnet["SubnetId"]]
    return (own or [table for link, table in links if link.get("Main")] or [{}])[0]


def _default_route(table: Manifest) -> Manifest | None:
    """Some networks write it as two halves, which then win over the whole."""
    by_block = {route.get("DestinationCidrBlock"): route for route in table.get("Routes", ())}
    has_halves = {"0.0.0.0/1", "128.0.0.0/1"} <= by_block.keys()
    found: Manifest | None = by_block.get("0.0.0.0/1" if has_halves else "0.0.0.0/0")
    return found


def _is_private_exit(table: Manifest) -> bool:
    """Whether it leads out by a NAT or transit gateway, or an appliance."""
    route = _default_route(table)
    if route is None or route.get("State") == "blackhole":
        return False
    return not route.get("GatewayId", "").startswith("igw-")


def _system_subnets(target: Target) -> dict[str, Manifest]:
    try:
        ids = sorted({instance["SubnetId"] for instance in system_instances(target)})
    except ApiError:  # The routes can be judged without the cluster.
        return {}
    found = target.ec2("describe_subnets", "Subnets", **{"subnet-id": ids}) if ids else ()
    return dict(sorted((one["SubnetId"], one) for one in found))


def _have_endpoints(
    target: Target, subnets: Sequence[Manifest], tables: Sequence[Manifest]
) -> bool:
    in_vpc = {"vpc-id": [subnets[0]["VpcId"]]}
    needing = {_table_of(subnet, tables).get("RouteTableId") for subnet in subnets}
    services = [
        one["ServiceName"].partition(f".{target.region}.")[2].removesuffix(".cn")
        for one in target.ec2("describe_vpc_endpoints", "VpcEndpoints", **in_vpc)
        if one["State"].lower() == "available"
        and (one["VpcEndpointType"] != "Gateway" or needing <= set(one["RouteTableIds"]))
    ]
    return set(_ENDPOINTS) <= set(services)
