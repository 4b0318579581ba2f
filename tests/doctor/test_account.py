"""What the doctor asks of AWS."""

import pytest

from tests.doctor.conftest import cluster_versions, in_days, ssm

RESERVED = {"pools": {"h100": {"reservation": "cr-0a"}}}
RESERVATION = {
    "CapacityReservationId": "cr-0a",
    "State": "active",
    "AvailabilityZone": "us-west-2a",
    "InstanceType": "p5.48xlarge",
    "TotalInstanceCount": 16,
}


def said(results, status="problem"):
    return "\n".join(f"{r.detail} -> {r.fix}" for r in results if r.status == status)


def paged(key, *pages):
    def reply(asked):
        index = int(asked.get("NextToken", 0))
        return {key: pages[index]} | (
            {"NextToken": str(index + 1)} if index + 1 < len(pages) else {}
        )

    return reply


def error(code):
    return {"Error": {"Code": code, "Message": "no"}}


def test_a_ready_account_has_no_problem_and_is_only_read(clinic):
    found = clinic.examine()
    of_account = ("EKS", "EKS support", "roles", "node images", "instance types", "vCPU quotas")
    for check in (*of_account, "subnets", "routes", "security groups"):
        assert {result.status for result in found[check]} == {"ok"}, found[check]
    assert all(name.startswith(("Describe", "Get", "List")) for name in clinic.operations)


def test_missing_cluster_role_and_tags(clinic):
    spot = {"pools": {"cpu": {"capacityTypes": ["spot"]}}}
    found = clinic.examine({"cluster": {"name": "other"}, "karpenter": {"nodeRole": "gone"}} | spot)
    assert "EKS has no cluster other in us-west-2" in said(found["EKS"])
    assert "no role gone" in said(found["roles"])
    assert "create-service-linked-role" in said(found["roles"])
    for check in ("subnets", "security groups"):
        assert "have the tag karpenter.sh/discovery=other" in said(found[check])


def test_subnets_must_exist_and_cover_each_pools_zone_with_room(clinic):
    assert "no subnet-0f in" in said(
        clinic.examine({"cluster": {"subnets": ["subnet-0f"]}})["subnets"]
    )
    assert clinic.subnet in said(
        clinic.examine({"cluster": {"subnets": "cluster"}})["subnets"], "ok"
    )
    in_b = {"pools": {"h100": {"zone": "us-west-2b"}}}
    assert "add a subnet in us-west-2b" in said(clinic.examine(in_b)["subnets"])
    clinic.add_subnet("us-west-2b", "10.0.128.0/24")
    assert "may take 1600 addresses" in said(clinic.examine(in_b)["subnets"], "warning")


def test_an_efa_group_needs_both_rules(clinic):
    patch = {"cluster": {"efaSecurityGroup": clinic.group}}
    rule = {
        "GroupId": clinic.group,
        "IpPermissions": [{"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": clinic.group}]}],
    }
    clinic.ec2.authorize_security_group_ingress(**rule)
    assert "from and to itself" in said(clinic.examine(patch)["security groups"])
    clinic.ec2.authorize_security_group_egress(**rule)
    assert not said(clinic.examine(patch)["security groups"])


@pytest.mark.parametrize(
    "where", [{"zone": "us-west-2d"}, {"zone": None, "zones": ["us-west-2a", "us-west-2d"]}]
)
def test_a_type_that_the_zone_does_not_offer(clinic, where):
    found = clinic.examine({"pools": {"h100": {"instanceTypes": ["g4dn.12xlarge"]} | where}})
    assert (
        "does not offer g4dn.12xlarge of pool h100 in us-west-2d -> use a zone that has it"
        in said(found["instance types"])
    )


def test_every_page_is_read(clinic):
    offers = [
        {"InstanceType": t, "Location": "us-west-2a"}
        for t in ("m6i.2xlarge", "m6i.4xlarge", "p5.48xlarge")
    ]
    (subnet,) = clinic.ec2.describe_subnets(SubnetIds=[clinic.subnet])["Subnets"]
    clinic.replies |= {
        "DescribeInstanceTypeOfferings": paged("InstanceTypeOfferings", offers[:2], [], offers[2:]),
        "DescribeSubnets": paged(
            "Subnets", [subnet | {"AvailabilityZone": "us-west-2b"}], [subnet]
        ),
        "DescribeCapacityReservations": paged("CapacityReservations", [], [RESERVATION]),
    }
    found = clinic.examine(RESERVED)
    for check in ("instance types", "subnets", "reservations"):
        assert {result.status for result in found[check]} == {"ok"}, found[check]


def test_empty_replies_are_problems_and_not_crashes(clinic):
    lists = ("InstanceTypeOfferings", "Subnets", "SecurityGroups", "CapacityReservations")
    clinic.replies |= {f"Describe{key}": {key: []} for key in lists}
    clinic.replies |= dict.fromkeys(
        ("GetServiceQuota", "GetAWSDefaultServiceQuota"), error("NoSuchResourceException")
    )
    found = clinic.examine(RESERVED)
    assert all(
        said(found[c]) for c in ("instance types", "subnets", "security groups", "reservations")
    )
    assert "Service Quotas has no L-417A185B" in said(found["vCPU quotas"], "could not check")


def test_a_denied_call_is_no_problem_and_hides_no_other_check(clinic):
    clinic.replies["DescribeSubnets"] = error("UnauthorizedOperation")
    found = clinic.examine()
    assert "allow DescribeSubnets" in said(found["subnets"], "could not check")
    assert said(found["security groups"], "ok")

    clinic.replies = {"*": error("AccessDeniedException")}
    found = clinic.examine(RESERVED)
    for check in ("EKS", "roles", "instance types", "vCPU quotas", "reservations", "subnets"):
        assert [result.status for result in found[check]] == ["could not check"]
    assert said(found["version"], "ok")


def test_quota_is_summed_by_family_and_leaves_blocks_out(clinic):
    clinic.replies["GetServiceQuota"] = {"Quota": {"QuotaName": "Q", "Value": 447}}
    problems = said(clinic.check("vCPU quotas"))
    assert "--quota-code L-417A185B --desired-value 3072" in problems
    assert "h100-helpers" in problems
    assert "--quota-code L-1216C47A --desired-value 448" in problems
    block = {"pools": {"h100": {"reservation": {"id": "cr-0a", "type": "capacity-block"}}}}
    clinic.replies["DescribeCapacityReservations"] = {"CapacityReservations": []}
    assert "L-417A185B" not in said(clinic.check("vCPU quotas", block))


@pytest.mark.parametrize(
    ("instance_type", "market", "code"),
    [
        ("p5en.48xlarge", "spot", "L-C4BD4855"),
        ("p5.48xlarge", "on-demand", "L-417A185B"),
        ("p4d.24xlarge", "spot", "L-7212CCBC"),
        ("gr6.4xlarge", "spot", "L-3819A6DF"),
        ("dl2q.24xlarge", "on-demand", "L-6E869C2A"),
        ("f2.6xlarge", "spot", "L-88CF9481"),
        ("trn2u.48xlarge", "on-demand", "L-2C3B7624"),
        ("hpc7a.96xlarge", "on-demand", "L-F7808C92"),
        ("im4gn.large", "on-demand", "L-1216C47A"),
    ],
)
def test_each_family_counts_against_its_own_quota(clinic, instance_type, market, code):
    clinic.replies["GetServiceQuota"] = lambda asked: {
        "Quota": {"QuotaName": asked["QuotaCode"], "Value": 10**6}
    }
    pool = {"instanceTypes": [instance_type], "capacityTypes": [market], "efa": None}
    found = clinic.check("vCPU quotas", {"pools": {"h100": pool}})
    (own,) = (r for r in found if "h100" in r.detail.replace(",", "").split())
    assert own.detail.endswith(code)


def test_p5_spot_counts_with_other_p_types_where_it_has_no_quota_of_its_own(clinic):
    def quota(asked):
        is_absent = asked["QuotaCode"] == "L-C4BD4855"
        found = {"Quota": {"QuotaName": "Q", "Value": 0}}
        return error("NoSuchResourceException") if is_absent else found

    clinic.replies |= dict.fromkeys(("GetServiceQuota", "GetAWSDefaultServiceQuota"), quota)
    found = clinic.examine({"pools": {"h100": {"capacityTypes": ["spot"]}}})
    assert "--quota-code L-7212CCBC --desired-value 3072" in said(found["vCPU quotas"])


def test_a_release_that_does_not_exist_is_named_once_with_the_current_one(clinic):
    (result,) = clinic.check("node images", {"ami": "al2023@v20260301"})
    assert "no node image al2023@v20260301 for Kubernetes 1.34" in said([result])
    assert "cpu, h100, h100-helpers could launch no node" in result.detail
    assert result.fix == "set ami to a release that exists; the current one is al2023@v20260724"

    found = clinic.check("node images", {"pools": {"h100": {"ami": "al2023@v20260301"}}})
    assert "set pools.h100.ami to" in said(found)
    assert "has images for cpu" in said(found, "ok")


def test_a_release_must_have_the_version_architecture_and_variant(clinic):
    newer = said(clinic.check("node images", {"cluster": {"kubernetesVersion": "1.35"}}))
    assert "a release for Kubernetes 1.35 from https://" in newer
    arm = {"pools": {"h100": {"helpers": {"instanceType": "m7g.2xlarge"}}}}
    assert "(arm64/standard), so h100-helpers could" in said(clinic.check("node images", arm))
    clinic.replies["GetParameter"] = ssm(kinds=["x86_64/standard"])
    assert "(x86_64/nvidia), so h100 could" in said(clinic.check("node images"))


def test_an_image_is_judged_as_its_override_leaves_it(clinic):
    def examine(term):
        patch = {"spec": {"amiFamily": "AL2023", "amiSelectorTerms": [term]}}
        wrong = {"cpu": {"ami": "al2023@v20260301"}}
        overrides = {"EC2NodeClass/cpu": patch}
        return clinic.check("node images", {"pools": wrong, "overrides": overrides})

    assert {result.status for result in examine({"alias": "al2023@latest"})} == {"ok"}
    assert "alias in overrides.EC2NodeClass/cpu" in said(examine({"alias": "al2023@v20260302"}))
    assert not said(by_id := examine({"id": "ami-0a"}))
    assert "the image of cpu" in said(by_id, "could not check")


def test_with_no_credentials_nothing_of_the_account_is_judged(clinic, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    clinic.replies = {}
    found = clinic.examine({"ami": "al2023@v20260301"})
    assert "Unable to locate credentials" in said(found["node images"], "could not check")


def test_how_long_eks_supports_the_version(clinic):
    def examine(days_left, patch=None):
        clinic.replies["DescribeClusterVersions"] = cluster_versions(days_left | {"1.35": 300})
        return clinic.check("EKS support", patch)

    extended = said(examine({"1.34": -27}), "warning")
    assert f"left standard support on {in_days(-27):%Y-%m-%d}" in extended
    assert "$0.60 an hour in place of $0.10" in extended
    assert extended.endswith("standard support has 1.35")
    assert f"support on {in_days(30):%Y-%m-%d}, and then" in said(examine({"1.34": 30}), "warning")
    assert said(examine({"1.34": 70}), "ok")
    assert "does not offer Kubernetes 1.34" in said(examine({}), "warning")
    create = {"cluster": {"mode": "create", "name": "new"}, "karpenter": None}
    assert "does not offer Kubernetes 1.34" in said(examine({}, create))


def test_a_cluster_that_is_yet_to_be_created(clinic):
    create = {"cluster": {"mode": "create", "name": "new"}, "karpenter": None}
    found = clinic.examine(create)
    assert list(found) == ["EKS", "EKS support", "node images", "instance types", "vCPU quotas"]
    assert not any(map(said, found.values()))


def test_a_pool_with_no_zone_needs_its_type_where_there_are_subnets(clinic):
    pool = {"h100": {"instanceTypes": ["g4dn.12xlarge"], "zone": None, "efa": None}}
    network = {"zones": ["us-west-2d", "us-west-2f"]}
    create = {"cluster": {"mode": "create", "name": "new", "network": network}, "karpenter": None}
    problems = said(clinic.examine(create | {"pools": pool})["instance types"])
    assert "g4dn.12xlarge of pool h100 in us-west-2d or us-west-2f" in problems
    assert "of system nodes 2 in us-west-2f" in problems

    patch = {
        "cluster": {"subnets": [clinic.add_subnet("us-west-2d", "10.0.128.0/18")]},
        "pools": pool,
    }
    assert "of pool h100 in us-west-2d" in said(clinic.examine(patch)["instance types"])


def test_access_entries_that_exist_already_or_are_missing(clinic):
    role = "arn:aws:iam::111122223333:role/path/ml"
    patch = {"teams": {"vision": {"groups": [role]}}}
    clinic.replies |= {
        "DescribeCluster": {"cluster": {"accessConfig": {"authenticationMode": "API"}}},
        "ListAccessEntries": {"accessEntries": [role]},
        "DescribeAccessEntry": {"accessEntry": {"tags": {}}},
    }
    problems = said(clinic.examine(patch)["access entries"])
    assert "ml has an access entry already" in problems
    assert "ml-prod-node has no access entry" in problems
    clinic.replies["DescribeAccessEntry"] = {
        "accessEntry": {"tags": {"batchml.io/cluster": "ml-prod"}}
    }
    assert "already" not in said(clinic.examine(patch)["access entries"])

    del clinic.replies["DescribeCluster"]
    clinic.replies["GetCallerIdentity"] = {"Arn": "arn:aws:sts::111122223333:assumed-role/ml/me"}
    create = {"cluster": {"mode": "create", "name": "new", "admins": [role]}, "karpenter": None}
    assert "would create the cluster" in said(clinic.examine(create)["access entries"])
