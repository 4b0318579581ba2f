"""The queue by which Karpenter learns that EC2 is about to take a node."""

import json
from dataclasses import dataclass

from pulumi_batchml.core.model.late import Text, derive
from pulumi_batchml.core.model.plan import AwsResource
from pulumi_batchml.plan.aws.context import ACCOUNT, EksCluster
from pulumi_batchml.plan.aws.iam import document

_EVENTS = {
    "health": ("aws.health", "AWS Health Event"),
    "spot": ("aws.ec2", "EC2 Spot Instance Interruption Warning"),
    "rebalance": ("aws.ec2", "EC2 Instance Rebalance Recommendation"),
    "state": ("aws.ec2", "EC2 Instance State-change Notification"),
    "reservation": ("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning"),
}
_MAX_QUEUE_NAME, _MAX_RULE_NAME = 80, 64


@dataclass(frozen=True)
class Interruptions:
    """A queue and its rules, and then what joins them."""

    queue: AwsResource
    rules: tuple[AwsResource, ...]
    links: tuple[AwsResource, ...]


def interruptions(cluster: EksCluster) -> Interruptions:
    queue = AwsResource(
        "sqs.Queue",
        "interruptions",
        {
            "name": cluster.named("interruptions", _MAX_QUEUE_NAME),
            "messageRetentionSeconds": 300,
            "sqsManagedSseEnabled": True,
            "tags": cluster.tags("interruptions"),
        },
    )
    rules = tuple(
        AwsResource(
            "cloudwatch.EventRule",
            f"interruptions-{name}",
            {
                "name": cluster.named(f"karpenter-{name}", _MAX_RULE_NAME),
                "eventPattern": json.dumps({"source": [source], "detail-type": [detail]}),
                "tags": cluster.tags(f"karpenter-{name}"),
            },
        )
        for name, (source, detail) in _EVENTS.items()
    )
    arn = queue_arn(queue)
    targets = (
        AwsResource(
            "cloudwatch.EventTarget",
            f"{rule.name}-target",
            {"rule": rule.output("name"), "targetId": "karpenter", "arn": arn},
        )
        for rule in rules
    )
    policy = derive(_queue_policy, arn, [rule.output("arn") for rule in rules])
    inputs = {"queueUrl": queue.output("url"), "policy": policy}
    access = AwsResource("sqs.QueuePolicy", "interruptions-policy", inputs)
    return Interruptions(queue, rules, (access, *targets))


def queue_arn(queue: AwsResource) -> Text:
    return queue.output("arn", f"arn:aws:sqs:us-east-1:{ACCOUNT.stand_in}:{queue.name}")


def _queue_policy(queue: str, rules: list[str]) -> str:
    """A forged message would drain a gang's node, so only our own rules may send."""
    sending = {
        "Effect": "Allow",
        "Principal": {"Service": ["events.amazonaws.com", "sqs.amazonaws.com"]},
        "Action": "sqs:SendMessage",
        "Resource": queue,
        "Condition": {"ArnEquals": {"aws:SourceArn": rules}},
    }
    unencrypted = {
        "Effect": "Deny",
        "Principal": "*",
        "Action": "sqs:*",
        "Resource": queue,
        "Condition": {"Bool": {"aws:SecureTransport": "false"}},
    }
    return document([sending, unencrypted])
