"""Roles, and who may take them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.core.model.late import Text, derive
from pulumi_batchml.core.model.plan import AwsResource
from pulumi_batchml.plan.aws.context import ACCOUNT, PARTITION, EksCluster, dns_suffix

MAX_INLINE_POLICY = 10_240

_MAX_ROLE_PREFIX = 38
# Since nodes' pods cannot reach the node's credentials, only those on the host's network use these.
_NODE_POLICIES = (
    "AmazonEKSWorkerNodePolicy",
    "AmazonEKS_CNI_Policy",
    "AmazonEC2ContainerRegistryPullOnly",
    "AmazonSSMManagedInstanceCore",
)

Statement = dict[str, Any]


def allow(actions: str, resources: Sequence[str], **conditions: dict[str, Any]) -> Statement:
    """`actions` are set apart by spaces."""
    statement = {"Effect": "Allow", "Action": actions.split(), "Resource": list(resources)}
    return statement | ({"Condition": conditions} if conditions else {})


def document(statements: Iterable[Statement]) -> str:
    whole = {"Version": "2012-10-17", "Statement": list(statements)}
    return json.dumps(whole, separators=(",", ":"))


@dataclass(frozen=True)
class Role:
    """A role, and what must follow it before it can be used."""

    resource: AwsResource
    grants: tuple[AwsResource, ...]
    annotations: dict[str, Text]
    """For the ServiceAccount that takes it."""


def service_role(cluster: EksCluster, name: str, service: str, policies: Sequence[str]) -> Role:
    """For EC2 or EKS, with policies that AWS manages."""
    role = _role(cluster, name, derive(_trust_service, service, PARTITION))
    attachments = (
        AwsResource(
            "iam.RolePolicyAttachment",
            f"{name}-{policy}",
            {
                "role": role.output("name"),
                "policyArn": derive("arn:{}:iam::aws:policy/{}".format, PARTITION, policy),
            },
        )
        for policy in policies
    )
    return Role(role, tuple(attachments), {})


def node_role(cluster: EksCluster, name: str) -> Role:
    return service_role(cluster, name, "ec2", _NODE_POLICIES)


def pod_role(cluster: EksCluster, name: str, namespace: str, account: str, policy: Text) -> Role:
    """For the pods of one ServiceAccount. Inline, since a managed policy must be smaller."""
    if cluster.identity == "irsa":
        trust = derive(_trust_issuer, PARTITION, ACCOUNT, cluster.issuer, namespace, account)
    else:
        trust = derive(_trust_pod_identity, cluster.name, namespace, account)
    role = _role(cluster, name, trust)
    inputs = {"name": "batchml", "role": role.output("name"), "policy": policy}
    inline = AwsResource("iam.RolePolicy", f"{name}-policy", inputs)
    if cluster.identity == "irsa":
        return Role(role, (inline,), {"eks.amazonaws.com/role-arn": role_arn(role)})
    association = {
        "clusterName": cluster.name,
        "namespace": namespace,
        "serviceAccount": account,
        "roleArn": role_arn(role),
    }
    return Role(
        role, (inline, AwsResource("eks.PodIdentityAssociation", f"{name}-pods", association)), {}
    )


def role_arn(role: AwsResource) -> Text:
    return role.output("arn", f"arn:aws:iam::{ACCOUNT.stand_in}:role/{role.name}")


def _role(cluster: EksCluster, name: str, trust: Text) -> AwsResource:
    inputs = {
        "namePrefix": cluster.prefix(name, _MAX_ROLE_PREFIX),
        "assumeRolePolicy": trust,
        "tags": cluster.tags(name),
    }
    return AwsResource("iam.Role", f"{name}-role", inputs)


def _trust(principal: dict[str, str], actions: str, equal: dict[str, str] | None = None) -> str:
    statement = {"Effect": "Allow", "Principal": principal, "Action": actions.split()}
    return document([statement | ({"Condition": {"StringEquals": equal}} if equal else {})])


def _trust_service(service: str, partition: str) -> str:
    if service == "ec2":
        return _trust({"Service": f"ec2.{dns_suffix(partition)}"}, "sts:AssumeRole")
    return _trust({"Service": f"{service}.amazonaws.com"}, "sts:AssumeRole sts:TagSession")


def _trust_pod_identity(cluster: str, namespace: str, account: str) -> str:
    tags = {
        "aws:RequestTag/eks-cluster-name": cluster,
        "aws:RequestTag/kubernetes-namespace": namespace,
        "aws:RequestTag/kubernetes-service-account": account,
    }
    return _trust({"Service": "pods.eks.amazonaws.com"}, "sts:AssumeRole sts:TagSession", tags)


def _trust_issuer(partition: str, owner: str, url: str, namespace: str, account: str) -> str:
    issuer = url.removeprefix("https://")
    claims = {
        f"{issuer}:aud": "sts.amazonaws.com",
        f"{issuer}:sub": f"system:serviceaccount:{namespace}:{account}",
    }
    provider = f"arn:{partition}:iam::{owner}:oidc-provider/{issuer}"
    return _trust({"Federated": provider}, "sts:AssumeRoleWithWebIdentity", claims)
