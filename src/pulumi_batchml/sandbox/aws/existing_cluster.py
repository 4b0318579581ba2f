"""An EKS cluster for a stack of mode existing, laid out as terraform-aws-eks does it.

The control plane has subnets of its own, with no way out. The nodes have private subnets and a
security group that carry the discovery tag, and do not have the group that EKS makes.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Network
from typing import Any

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.plan.aws.eks import MONITOR, POD_IDENTITY_AGENT, cni_values
from pulumi_batchml.sandbox.aws.account import LocalAccount, caller_role
from pulumi_batchml.spec.cluster import OF_CLUSTER
from pulumi_batchml.spec.platform import PlatformSpec

_RANGE, _EVERYWHERE = IPv4Network("10.0.0.0/16"), "0.0.0.0/0"


@dataclass(frozen=True)
class NodeSide:
    """What the cluster has for nodes, by the keys of `cluster.fromStack`."""

    subnets: list[str]
    security_groups: list[str]
    node_role: str


class ExistingCluster:
    """Subnets and security groups get the ids that the stack names."""

    def __init__(self, account: LocalAccount, region: str, spec: PlatformSpec) -> None:
        self._account, self._region, self._spec = account, region, spec
        self._name = spec.cluster.name
        self._ec2, self._eks, self._iam = (account.client(s, region) for s in ("ec2", "eks", "iam"))
        self._blocks = _RANGE.subnets(new_prefix=20)

    def make(self) -> NodeSide:
        cluster = self._spec.cluster
        self._vpc = self._ec2.create_vpc(CidrBlock=str(_RANGE))["Vpc"]["VpcId"]
        zones = self._zones()
        isolated = [self._subnet(zone) for zone in zones[:2]]
        private = self._private_subnets(zones)
        self._eks.create_cluster(
            name=self._name,
            version=cluster.kubernetes_version,
            roleArn=self._role(f"{self._name}-cluster"[-64:], "eks"),
            resourcesVpcConfig={"subnetIds": isolated},
            accessConfig={
                "authenticationMode": "API",
                # Else someone else has made it, and the stack is to let its deployer in.
                "bootstrapClusterCreatorAdminPermissions": caller_role(self._region)
                not in cluster.admins,
            },
        )
        made = self._eks.describe_cluster(name=self._name)["cluster"]
        own_group = made["resourcesVpcConfig"]["clusterSecurityGroupId"]
        groups = [
            self._group(name, own_group) for name in _listed(cluster.security_groups) or [None]
        ]
        if cluster.efa_security_group not in (None, *groups):
            self._group(cluster.efa_security_group)
        if cluster.identity == "irsa":
            self._iam.create_open_id_connect_provider(Url=made["identity"]["oidc"]["issuer"])
        role = self._spec.karpenter.node_role or f"{self._name}-nodes"[-64:]
        self._system_nodes(self._role(role, "ec2"), private, groups)
        return NodeSide(private, groups, role)

    def _zones(self) -> list[str]:
        """The pools' own come first."""
        every = self._ec2.describe_availability_zones()["AvailabilityZones"]
        pinned = sorted({zone for pool in self._spec.pools.values() for zone in pool.all_zones})
        return list(dict.fromkeys([*pinned, *(zone["ZoneName"] for zone in every[:3])]))

    def _subnet(self, zone: str, name: str | None = None, **tags: Any) -> str:
        if name:
            self._account.control("next-id", name=name)
        where = {"VpcId": self._vpc, "AvailabilityZone": zone, "CidrBlock": str(next(self._blocks))}
        return str(self._ec2.create_subnet(**where, **tags)["Subnet"]["SubnetId"])

    def _private_subnets(self, zones: list[str]) -> list[str]:
        public = self._subnet(zones[0])
        gateway = self._ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
        self._ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=self._vpc)
        self._route([public], GatewayId=gateway)
        address = self._ec2.allocate_address(Domain="vpc")["AllocationId"]
        nat = self._ec2.create_nat_gateway(SubnetId=public, AllocationId=address)["NatGateway"]
        names = _listed(self._spec.cluster.subnets) or [None] * len(zones)
        private = [
            self._subnet(zones[number % len(zones)], name, **self._discovered("subnet"))
            for number, name in enumerate(names)
        ]
        self._route(private, NatGatewayId=nat["NatGatewayId"])
        return private

    def _route(self, subnets: list[str], **target: str) -> None:
        table = self._ec2.create_route_table(VpcId=self._vpc)["RouteTable"]["RouteTableId"]
        self._ec2.create_route(RouteTableId=table, DestinationCidrBlock=_EVERYWHERE, **target)
        for subnet in subnets:
            self._ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)

    def _group(self, name: str | None, control_plane: str | None = None) -> str:
        """For nodes, or with no `control_plane`, for EFA."""
        if name:
            self._account.control("next-id", name=name)
        group: str = self._ec2.create_security_group(
            GroupName=f"nodes-{name}",
            Description="Nodes",
            VpcId=self._vpc,
            **(self._discovered("security-group") if control_plane else {}),
        )["GroupId"]
        itself = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group}]}
        rules = [itself, *_webhooks_from(control_plane)]
        self._ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=rules)
        self._ec2.authorize_security_group_egress(GroupId=group, IpPermissions=[itself])
        return group

    def _discovered(self, kind: str) -> Manifest:
        tags = [{"Key": labels.DISCOVERY, "Value": self._name}]
        return {"TagSpecifications": [{"ResourceType": kind, "Tags": tags}]}

    def _role(self, name: str, service: str) -> str:
        principal = {"Service": f"{service}.amazonaws.com"}
        trust = {"Effect": "Allow", "Principal": principal, "Action": "sts:AssumeRole"}
        document = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
        made = self._iam.create_role(RoleName=name, AssumeRolePolicyDocument=document)
        return str(made["Role"]["Arn"])

    def _system_nodes(self, role: str, subnets: list[str], groups: list[str]) -> None:
        nodes, ours = self._spec.cluster.system_nodes, {"clusterName": self._name}
        template = self._ec2.create_launch_template(
            LaunchTemplateName=f"{self._name}-system",
            LaunchTemplateData={"SecurityGroupIds": groups},
        )["LaunchTemplate"]
        self._eks.create_access_entry(principalArn=role, type="EC2_LINUX", **ours)
        self._eks.create_nodegroup(
            nodegroupName=f"{self._name}-system",
            nodeRole=role,
            subnets=subnets,
            instanceTypes=[nodes.instance_type],
            scalingConfig={"desiredSize": nodes.count},
            launchTemplate={"id": template["LaunchTemplateId"]},
            labels=nodes.selector,
            taints=[{"key": key, "effect": "NO_SCHEDULE"} for key in nodes.tolerate],
            **ours,
        )
        cni = cni_values(enforces_policies=self._spec.isolation == "strict")
        self._eks.create_addon(addonName="vpc-cni", configurationValues=cni, **ours)
        addons = ["kube-proxy", "coredns", POD_IDENTITY_AGENT]
        for addon in addons + [MONITOR] * self._spec.node_repair:
            self._eks.create_addon(addonName=addon, **ours)


def _listed(ids: Any) -> list[str | None]:
    return [] if ids == OF_CLUSTER else list(ids)


def _webhooks_from(control_plane: str | None) -> Iterator[Manifest]:
    for port in (443, 8443, 9443, 10250) if control_plane else ():
        source = [{"GroupId": control_plane}]
        yield {"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "UserIdGroupPairs": source}
