"""The objects that run the webhook on a cluster."""

import hashlib
import json
from importlib import resources
from typing import Any

from pulumi_batchml.guard.needs import GuardNeeds
from pulumi_batchml.kube.objects import ADMISSION_V1, Manifest, manifest
from pulumi_batchml.kube.placement import HOSTNAME
from pulumi_batchml.model import marks
from pulumi_batchml.model.late import Ref
from pulumi_batchml.spec.cluster import SystemNodesSpec
from pulumi_batchml.spec.controllers import GuardSpec

NAME = marks.GUARD
HOST = f"{NAME}.{marks.SYSTEM_NAMESPACE}.svc"
SCRIPT = "/guard/webhook.py"

NEW_KEY_PAIR = Ref("guard-key-pair")
"""The data of the Secret, which counts only when the Secret is first made."""
STORED_CERTIFICATE = Ref("guard-certificate")
"""The certificate in the Secret as the cluster holds it."""

_OF_SPARK = "sparkoperator.k8s.io/launched-by-spark-operator"
_LABELS = {"app.kubernetes.io/name": NAME}


def namespace() -> Manifest:
    # Guarded, so that the probe has somewhere to send its pod.
    return manifest("v1", "Namespace", marks.SYSTEM_NAMESPACE, labels={marks.GUARDED: "true"})


def files() -> list[Manifest]:
    return [
        _own("v1", "ConfigMap", data={"webhook.py": _source()}),
        _own("v1", "Secret", type="kubernetes.io/tls", data=NEW_KEY_PAIR),
    ]


def workload(spec: GuardSpec, needs: GuardNeeds, nodes: SystemNodesSpec) -> list[Manifest]:
    # The pods read both files once, so a change to either must replace them.
    inputs = {
        "batchml.io/checksum": hashlib.sha256(_source().encode()).hexdigest(),
        "batchml.io/certificate": STORED_CERTIFICATE,
    }
    template = {
        "metadata": {"labels": _LABELS, "annotations": inputs},
        "spec": _pod(spec, needs, nodes),
    }
    selector = {"matchLabels": _LABELS}
    # On the host's network an extra pod would find the port taken.
    surge = {"maxSurge": int(not spec.host_network), "maxUnavailable": int(spec.host_network)}
    return [
        _own(
            "apps/v1",
            "Deployment",
            spec={
                "replicas": 2,
                "selector": selector,
                "strategy": {"type": "RollingUpdate", "rollingUpdate": surge},
                "template": template,
            },
        ),
        _own("policy/v1", "PodDisruptionBudget", spec={"maxUnavailable": 1, "selector": selector}),
        _own(
            "v1",
            "Service",
            annotations={"pulumi.com/skipAwait": "true"},
            spec={"selector": _LABELS, "ports": [{"port": 443, "targetPort": spec.port}]},
        ),
    ]


def registration(needs: GuardNeeds, has_spark: bool = False) -> Manifest:
    ours = new = f"object.spec.schedulerName == {json.dumps(needs.scheduler_name)}"
    if has_spark:  # Its own webhook, which comes after ours, names the scheduler.
        new += f" || object.metadata.?labels[?'{_OF_SPARK}'].hasValue()"
    cure, conditions = needs.status_webhook
    return manifest(
        ADMISSION_V1,
        "MutatingWebhookConfiguration",
        NAME,
        webhooks=[
            _webhook("protect", "CREATE", "pods", {"gang-pod": new}),
            _webhook(cure, "UPDATE", "pods/status", {"gang-pod": ours, **conditions}),
        ],
    )


def _webhook(name: str, operation: str, resource: str, conditions: dict[str, str]) -> Manifest:
    return {
        "name": f"{name}.guard.batchml.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "timeoutSeconds": 2,
        "clientConfig": {
            "service": {"name": NAME, "namespace": marks.SYSTEM_NAMESPACE, "path": f"/{name}"},
            "caBundle": STORED_CERTIFICATE,
        },
        "namespaceSelector": {"matchLabels": {marks.GUARDED: "true"}},
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": [operation],
                "resources": [resource],
            }
        ],
        "matchConditions": [{"name": key, "expression": cel} for key, cel in conditions.items()],
    }


def _pod(spec: GuardSpec, needs: GuardNeeds, nodes: SystemNodesSpec) -> Manifest:
    arguments = [f"--port={spec.port}", "--certificate=/tls/tls.crt", "--key=/tls/tls.key"]
    if needs.queue_gate:
        arguments.append(f"--queue-gate={needs.queue_gate}")
    health = {"httpGet": {"scheme": "HTTPS", "port": spec.port, "path": "/healthz"}}
    apart = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": _LABELS}}
    lasting = {"matchExpressions": [{"key": marks.NODE_POOL, "operator": "DoesNotExist"}]}
    preferred = "preferredDuringSchedulingIgnoredDuringExecution"
    return {
        "automountServiceAccountToken": False,
        "hostNetwork": spec.host_network or None,
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": nodes.selector or None,
        "tolerations": nodes.tolerations or None,
        "affinity": {
            "nodeAffinity": {preferred: [{"weight": 50, "preference": lasting}]},
            "podAntiAffinity": {preferred: [{"weight": 100, "podAffinityTerm": apart}]},
        },
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65534,
            "runAsGroup": 65534,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [
            {
                "name": "webhook",
                "image": spec.image,
                "command": ["python3", "-I", SCRIPT],
                "args": arguments,
                "ports": [{"name": "https", "containerPort": spec.port}],
                "readinessProbe": {**health, "periodSeconds": 5},
                "livenessProbe": {**health, "timeoutSeconds": 5},
                "resources": {
                    "requests": {"cpu": "100m", "memory": "64Mi"},
                    "limits": {"memory": "256Mi"},
                },
                "securityContext": {
                    "allowPrivilegeEscalation": False,
                    "readOnlyRootFilesystem": True,
                    "capabilities": {"drop": ["ALL"]},
                },
                "volumeMounts": [
                    {"name": "code", "mountPath": "/guard", "readOnly": True},
                    {"name": "tls", "mountPath": "/tls", "readOnly": True},
                ],
            }
        ],
        "volumes": [
            {"name": "code", "configMap": {"name": NAME}},
            {"name": "tls", "secret": {"secretName": NAME}},
        ],
    }


def _own(api_version: str, kind: str, **fields: Any) -> Manifest:
    return manifest(
        api_version, kind, NAME, namespace=marks.SYSTEM_NAMESPACE, labels=_LABELS, **fields
    )


def _source() -> str:
    return (resources.files(__package__) / "webhook.py").read_text(encoding="utf-8")
