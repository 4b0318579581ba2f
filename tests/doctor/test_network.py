"""Routes and DNS, in a cluster laid out as terraform-aws-eks's Karpenter example lays it out."""

from types import SimpleNamespace

import pytest

from tests.doctor.test_account import said
from tests.doctor.test_cluster import add_node

OF_CLUSTER = {"cluster": {"subnets": "cluster", "securityGroups": "cluster"}}
NO_EFA = {"pools": {"h100": {"efa": None}}}
EVERYTHING = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}


def dns_rules(protocols=("tcp", "udp"), **source):
    return [{"IpProtocol": one, "FromPort": 53, "ToPort": 53, **source} for one in protocols]


def from_group(group):
    return {"UserIdGroupPairs": [{"GroupId": group}]}


@pytest.fixture
def module(clinic):
    """EKS lists the control plane's subnets, which have no route out, and its primary group, which
    no node has. The nodes' subnet and group are the clinic's, and have the discovery tag."""
    ec2 = clinic.ec2
    intra = clinic.add_subnet("us-west-2a", "10.0.128.0/18", tags=None)
    table = clinic.route(intra)
    primary = ec2.create_security_group(GroupName="p", Description="p", VpcId=clinic.vpc)["GroupId"]
    itself = {"IpProtocol": "-1", **from_group(primary)}
    ec2.authorize_security_group_ingress(GroupId=primary, IpPermissions=[itself])
    ephemeral = {"IpProtocol": "tcp", "FromPort": 1025, "ToPort": 65535, **from_group(clinic.group)}
    rules = [*dns_rules(**from_group(clinic.group)), ephemeral]
    ec2.authorize_security_group_ingress(GroupId=clinic.group, IpPermissions=rules)
    launch = {"ImageId": "ami-0a", "MinCount": 1, "MaxCount": 1, "SubnetId": clinic.subnet}
    (machine,) = ec2.run_instances(**launch, SecurityGroupIds=[clinic.group])["Instances"]
    add_node(clinic, "a", "us-west-2a", machine["InstanceId"])
    network = {"vpcId": clinic.vpc, "subnetIds": [intra], "clusterSecurityGroupId": primary}
    clinic.replies["DescribeCluster"] = {"cluster": {"resourcesVpcConfig": network}}
    return SimpleNamespace(intra=intra, table=table, primary=primary)


def test_the_clusters_own_subnets_and_group_fail_and_the_tagged_ones_pass(clinic, module):
    found = clinic.examine(OF_CLUSTER)
    assert f"{module.intra} has no default route" in said(found["routes"])
    assert f"set cluster.subnets to [{clinic.subnet}]" in said(found["routes"])
    assert f"{clinic.group} admits no TCP or UDP 53 from {module.primary}" in said(found["DNS"])
    assert f"set cluster.securityGroups to [{clinic.group}]" in said(found["DNS"])

    found = clinic.examine()
    assert [result.status for check in ("routes", "DNS") for result in found[check]] == ["ok", "ok"]


def test_a_subnet_with_no_table_of_its_own_has_the_main_one(clinic):
    loose = clinic.add_subnet("us-west-2b", "10.0.64.0/18")
    assert f"{loose} has no default route" in said(clinic.check("routes"))
    assert not said(clinic.check("routes", {"pools": {"cpu": {"zone": "us-west-2a"}}}))

    wanted = {"vpc-id": clinic.vpc, "association.main": "true"}
    filters = [{"Name": name, "Values": [value]} for name, value in wanted.items()]
    (main,) = clinic.ec2.describe_route_tables(Filters=filters)["RouteTables"]
    default = {"RouteTableId": main["RouteTableId"], "DestinationCidrBlock": "0.0.0.0/0"}
    clinic.ec2.create_route(**default, **clinic.nat)
    assert said(clinic.check("routes"), "ok")


@pytest.mark.parametrize(
    ("route", "fault"),
    [
        ({"TransitGatewayId": "tgw-0a", "State": "active"}, None),
        ({"GatewayId": "vpce-0a", "State": "active"}, None),
        ({"NatGatewayId": "nat-0a", "State": "blackhole"}, "whose target is gone"),
    ],
)
def test_targets_of_a_default_route(clinic, route, fault):
    routes = [{"DestinationCidrBlock": "0.0.0.0/0", **route}]
    table = {"VpcId": clinic.vpc, "Associations": [{"Main": True}], "Routes": routes}
    clinic.replies["DescribeRouteTables"] = {"RouteTables": [table]}
    found = clinic.check("routes")
    assert fault in said(found) if fault else said(found, "ok")


def test_an_internet_gateway_serves_only_nodes_with_a_public_address(clinic):
    gateway = clinic.ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    public = clinic.add_subnet("us-west-2a", "10.0.64.0/18")
    clinic.route(public, GatewayId=gateway)
    assert "nodes get no public address" in said(clinic.check("routes", NO_EFA))
    clinic.ec2.modify_subnet_attribute(SubnetId=public, MapPublicIpOnLaunch={"Value": True})
    assert said(clinic.check("routes", NO_EFA), "ok")
    assert "a node with EFA gets no public address" in said(clinic.check("routes"))


def test_a_private_cluster_with_endpoints_gets_a_warning(clinic, module):
    def add_endpoint(service, **settings):
        name = f"com.amazonaws.us-west-2.{service}"
        clinic.ec2.create_vpc_endpoint(VpcId=clinic.vpc, ServiceName=name, **settings)

    for service in ("ec2", "ecr.api", "ecr.dkr"):
        add_endpoint(service, VpcEndpointType="Interface", SubnetIds=[module.intra])
    assert said(clinic.check("routes", OF_CLUSTER))
    add_endpoint("s3", VpcEndpointType="Gateway", RouteTableIds=[module.table])
    (result,) = clinic.check("routes", OF_CLUSTER)
    assert "reach only the VPC's endpoints" in said([result], "warning")


def test_a_subnet_in_which_system_nodes_are_ready_gets_a_warning(clinic, module):
    launch = {"ImageId": "ami-0a", "MinCount": 1, "MaxCount": 1, "SubnetId": module.intra}
    (machine,) = clinic.ec2.run_instances(**launch, SecurityGroupIds=[clinic.group])["Instances"]
    add_node(clinic, "b", "us-west-2a", machine["InstanceId"])
    (result,) = clinic.check("routes", OF_CLUSTER)
    assert "what the system nodes beside them do" in said([result], "warning")


def test_dns_needs_both_protocols_from_a_range_that_covers_the_subnets(clinic, module):
    def allow(protocol, block):
        rules = dns_rules([protocol], IpRanges=[{"CidrIp": block}])
        clinic.ec2.authorize_security_group_ingress(GroupId=clinic.group, IpPermissions=rules)
        return said(clinic.check("DNS", OF_CLUSTER))

    assert "admits no UDP 53" in allow("tcp", "10.0.0.0/16")
    assert "admits no UDP 53" in allow("udp", "10.0.128.0/19")
    assert not allow("udp", "10.0.160.0/19")


def test_dns_may_be_allowed_by_a_prefix_list(clinic, module):
    listed = clinic.ec2.create_managed_prefix_list(
        PrefixListName="vpc", Entries=[{"Cidr": "10.0.0.0/16"}], MaxEntries=1, AddressFamily="IPv4"
    )["PrefixList"]
    rules = dns_rules(PrefixListIds=[{"PrefixListId": listed["PrefixListId"]}])
    clinic.ec2.authorize_security_group_ingress(GroupId=clinic.group, IpPermissions=rules)
    assert said(clinic.check("DNS", OF_CLUSTER), "ok")


def test_the_pools_group_must_let_dns_out(clinic, module):
    clinic.ec2.revoke_security_group_egress(GroupId=clinic.group, IpPermissions=[EVERYTHING])
    assert "lets no TCP or UDP 53 out" in said(clinic.check("DNS"))
    rules = dns_rules(**from_group(clinic.group))
    clinic.ec2.authorize_security_group_egress(GroupId=clinic.group, IpPermissions=rules)
    assert said(clinic.check("DNS"), "ok")


def test_routes_are_judged_when_the_cluster_cannot_be_read(clinic, module, monkeypatch):
    monkeypatch.setattr("kubernetes.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", "absent")
    found = clinic.examine(OF_CLUSTER)
    assert "has no default route" in said(found["routes"])
    assert said(found["DNS"], "could not check")
