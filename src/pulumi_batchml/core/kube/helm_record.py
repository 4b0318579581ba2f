"""Helm's record of a release, from which it decides what an uninstall deletes."""

import base64
import gzip
import json
import re

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.documents import parse_trusted
from pulumi_batchml.core.kube.objects import branch, label

_POLICY = "helm.sh/resource-policy"
_CRD = re.compile(r"^kind: CustomResourceDefinition$", re.MULTILINE)


def keep_crds(api: KubeApi, release: str, namespace: str) -> None:
    """Marks them as a chart would that keeps its CRDs. Helm never asks the CRDs themselves."""
    path = f"{api.path('v1', 'Secret', namespace)}?labelSelector=owner%3Dhelm,name%3D{release}"
    records = api.request("GET", path)["items"]
    for secret in sorted(records, key=lambda secret: int(label(secret, "version")))[-1:]:
        packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        record = json.loads(gzip.decompress(packed))
        kept = "\n---\n".join(map(_kept, record["manifest"].split("\n---\n")))
        if kept != record["manifest"]:
            packed = gzip.compress(json.dumps(record | {"manifest": kept}).encode())
            data = {"release": base64.b64encode(base64.b64encode(packed)).decode()}
            api.patch({"apiVersion": "v1", "kind": "Secret", **secret}, {"data": data})


def _kept(document: str) -> str:
    if not _CRD.search(document) or _POLICY in document:
        return document
    (crd,) = parse_trusted(document.encode())
    branch(crd, "metadata", "annotations")[_POLICY] = "keep"
    return ("---\n" if document.startswith("---") else "") + json.dumps(crd)
