"""Stands for `aws eks get-token`. The token is good only if the caller has an access entry."""

import argparse
import json
import os

from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox.aws.account import LocalAccount

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="aws", description="The local AWS's login to EKS.")
    parser.add_argument("service", choices=["eks"])
    parser.add_argument("verb", choices=["get-token"])
    parser.add_argument("--cluster-name", required=True)
    parser.add_argument("--region", required=True)
    given, _ = parser.parse_known_args()
    account = LocalAccount(os.environ["AWS_ENDPOINT_URL"])
    token = "no-access-entry"
    if account.control("is-admitted", cluster=given.cluster_name, region=given.region):
        kubeconfig = json.loads(SandboxHome.default().kubeconfig.read_text())
        token = kubeconfig["users"][0]["user"]["token"]
    header = {"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential"}
    print(json.dumps(header | {"status": {"token": token}}))
