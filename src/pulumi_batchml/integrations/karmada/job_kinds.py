"""The CRDs by which Karmada's API server serves the job kinds."""

from pulumi_batchml.core.jobs.federation import federated_kinds
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest, manifest
from pulumi_batchml.core.model import labels


def crd_name(kind: JobKind) -> str:
    return f"{kind.plural}.{kind.group}"


def render_job_kind(kind: JobKind) -> Manifest:
    """With no schema, which would prune or default by one release while members run others."""
    own = federated_kinds()[kind]
    member = ".metadata.labels." + labels.MEMBER.replace(".", "\\.")
    version = {
        "name": kind.api_version.partition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        },
        "additionalPrinterColumns": [
            {"name": "Sent to", "type": "string", "jsonPath": member},
            {"name": "State", "type": "string", "jsonPath": own.state},
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ],
    }
    names = {"kind": kind.kind, "plural": kind.plural, "shortNames": list(own.short_names) or None}
    return manifest(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        crd_name(kind),
        labels={labels.JOB_KIND: "true"},
        spec={"group": kind.group, "scope": "Namespaced", "names": names, "versions": [version]},
    )
