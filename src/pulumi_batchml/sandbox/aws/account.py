"""The local account, as its clients see it."""

import json
import os
from typing import Any

import urllib3

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome

ACCOUNT = "123456789012"
"""moto's own."""
CALLER = "sandbox-admin"
"""The role of every client but Karpenter's controller."""
CONTROLLER_KEY = "karpenter"
CALLS = "aws-calls.jsonl"
"""Among the logs: each call that the controller has made."""
CONTROL = "/sandbox/"

_HTTP = urllib3.PoolManager(retries=False, timeout=60)


def caller_role(region: str) -> str:
    partition = {"cn-": "aws-cn", "us-gov-": "aws-us-gov"}
    name = next((name for start, name in partition.items() if region.startswith(start)), "aws")
    return f"arn:{name}:iam::{ACCOUNT}:role/{CALLER}"


def client_settings(endpoint: str, key: str = CALLER) -> dict[str, str]:
    """The variables that point any AWS client at it, and at nothing else."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": "local",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


class LocalAccount:
    """That of a sandbox that runs."""

    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint

    @classmethod
    def of(cls, home: SandboxHome) -> "LocalAccount | None":
        endpoint = json.loads(home.ready.read_text()).get("aws")
        return cls(endpoint) if endpoint else None

    def client(self, service: str, region: str) -> Any:
        import boto3  # Here, since every login to the cluster starts this module.
        import botocore.session
        from botocore.config import Config

        # The user's profile and files are no concern of this account.
        unread = {"profile": None, "config_file": os.devnull, "credentials_file": os.devnull}
        session = botocore.session.Session({k: (None, None, v, None) for k, v in unread.items()})
        return boto3.Session(CALLER, "local", None, region, session).client(
            service, endpoint_url=self.endpoint, config=Config(proxies={}, defaults_mode="legacy")
        )

    def instances(self, region: str) -> list[Manifest]:
        """All that were ever launched, as EC2 describes them."""
        groups = self.client("ec2", region).describe_instances()["Reservations"]
        return [instance for group in groups for instance in group["Instances"]]

    def control(self, verb: str, **arguments: object) -> Any:
        """Asks the front for what AWS has no call for. Its `__main__` lists the verbs."""
        try:
            reply = _HTTP.request("POST", f"{self.endpoint}{CONTROL}{verb}", json=arguments)
        except urllib3.exceptions.HTTPError as error:
            raise BatchmlError(f"the local AWS does not answer: {error}") from None
        if reply.status != 200:
            raise BatchmlError(f"the local AWS failed to {verb}\n  fix: see aws.log among the logs")
        return reply.json()
