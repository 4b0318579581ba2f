"""What resources need to know of their account and cluster. Components look each value up."""

import hashlib
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.core.model.late import Late, Ref, Text, derive
from pulumi_batchml.core.model.plan import UNKNOWN_TEXT
from pulumi_batchml.spec.cluster import Identity

PARTITION = Ref("partition", "aws")
REGION = Ref("region", UNKNOWN_TEXT)
ACCOUNT = Ref("account", "000000000000")
ZONES = Ref("zones", [f"{UNKNOWN_TEXT}-1", f"{UNKNOWN_TEXT}-2"])
"""Those in which EKS runs a control plane, in order."""
ZONES_WITHOUT_EKS = ("use1-az3", "usw1-az2", "cac1-az3")

# Of a cluster that exists.
VPC = Ref("vpc", "vpc-unknown")
SUBNETS = Ref("subnets", ["subnet-unknown1", "subnet-unknown2"])
SECURITY_GROUPS = Ref("securityGroups", ["sg-unknown"])
ISSUER = Ref("issuer", f"https://{UNKNOWN_TEXT}")
ENDPOINT = Ref("endpoint", f"https://{UNKNOWN_TEXT}")
AUTHORITY = Ref("authority", UNKNOWN_TEXT)

NODE_ROLE = Ref("nodeRole", UNKNOWN_TEXT)
"""The name of one that a caller or another stack gives."""

CLUSTER_TAG = "batchml.io/cluster"

_HASH_LENGTH = 8


@dataclass(frozen=True)
class EksCluster:
    """A cluster, whoever makes it."""

    name: Text
    identity: Identity = "podIdentity"
    vpc: Late = VPC
    issuer: Late = ISSUER
    endpoint: Late = ENDPOINT
    authority: Late = AUTHORITY

    def named(self, suffix: str, most: int) -> Any:
        """A name for something of the cluster's, within AWS's limit for it."""
        return derive(lambda name: _shortened(f"{name}-{suffix}", most), self.name)

    def prefix(self, suffix: str, most: int) -> Any:
        """The start of a name that the provider completes, where two regions could clash."""
        return derive("{}-".format, self.named(suffix, most - 1))

    def tags(self, suffix: str) -> dict[str, Any]:
        return {"Name": self.named(suffix, 255), CLUSTER_TAG: self.name}


def dns_suffix(partition: str) -> str:
    return "amazonaws.com.cn" if partition == "aws-cn" else "amazonaws.com"


def _shortened(name: str, most: int) -> str:
    if len(name) <= most:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:_HASH_LENGTH]
    return f"{name[: most - _HASH_LENGTH - 1]}-{digest}"
