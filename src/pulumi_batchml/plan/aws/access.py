"""Who may enter the cluster, and how."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pulumi_batchml.core.model.late import Text, derive
from pulumi_batchml.core.model.plan import AwsResource, Stages
from pulumi_batchml.plan.aws.context import CLUSTER_TAG, PARTITION, REGION, EksCluster
from pulumi_batchml.spec.outputs import mapped
from pulumi_batchml.spec.team import TeamSpec

_ADMIN_POLICY = "arn:{}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"


def member_group(team: str) -> str:
    return f"batchml:{team}"


def access_entries(
    cluster: EksCluster, teams: Mapping[str, TeamSpec], admins: Sequence[str] = ()
) -> Stages:
    """EKS takes one entry for a principal, however many teams it is in."""
    groups: dict[str, set[str]] = {admin: set() for admin in admins}
    for name, team in teams.items():
        for principal in team.principals:
            groups.setdefault(principal, set()).add(member_group(name))

    def resource(kind: str, what: str, principal: str, **inputs: Any) -> AwsResource:
        inputs |= {"clusterName": cluster.name, "principalArn": principal}
        return AwsResource(kind, f"{what}-{mapped(principal, _account_and_path)}", inputs)

    ours = {CLUSTER_TAG: cluster.name}
    entries = (
        resource("eks.AccessEntry", "access", principal, kubernetesGroups=sorted(names), tags=ours)
        for principal, names in groups.items()
    )
    everything = {
        "policyArn": derive(_ADMIN_POLICY.format, PARTITION),
        "accessScope": {"type": "cluster"},
    }
    rights = (
        resource("eks.AccessPolicyAssociation", "admin", admin, **everything)
        for admin in dict.fromkeys(admins)
    )
    return tuple(entries), tuple(rights)


def _account_and_path(arn: str) -> str:
    return "-".join(arn.split(":")[4:])


def node_entry(cluster: EksCluster, role_arn: Text) -> AwsResource:
    inputs = {"clusterName": cluster.name, "principalArn": role_arn, "type": "EC2_LINUX"}
    return AwsResource("eks.AccessEntry", "node-access", inputs)


def kubeconfig(cluster: EksCluster, profile: str | None) -> Text:
    """It holds no credential: the AWS CLI gives a token at each use."""
    text: Text = derive(
        kubeconfig_text, cluster.name, REGION, cluster.endpoint, cluster.authority, profile
    )
    return text


def kubeconfig_text(
    name: str, region: str, endpoint: str, authority: str, profile: str | None
) -> str:
    arguments = ["eks", "get-token", "--cluster-name", name, "--region", region, "--output", "json"]
    login = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "aws",
        "args": arguments + (["--profile", profile] if profile else []),
    }
    server = {"server": endpoint, "certificate-authority-data": authority}
    whole = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": name, "user": {"exec": login}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
    return json.dumps(whole)
