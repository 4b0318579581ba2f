"""A container's variables, from its spec, the downward API, ConfigMaps and Secrets."""

import base64
import json
import re
from collections.abc import Mapping

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.quantity import parse_quantity
from pulumi_batchml.sandbox.execution.cluster import Cluster, MissingError

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")
_KINDS = {"configMap": "ConfigMap", "secret": "Secret"}
_PROCESSES = "PET_NPROC_PER_NODE"


def expand(text: str, variables: Mapping[str, str]) -> str:
    """$(NAME) is replaced where it is set, and $$ is one dollar."""
    return _REFERENCE.sub(lambda m: "$" if m[0] == "$$" else variables.get(m[1], m[0]), text)


def variables_of(container: Manifest, pod: Manifest, cluster: Cluster) -> dict[str, str]:
    variables: dict[str, str] = {}
    for whole in container.get("envFrom") or ():
        for key, kind in _KINDS.items():
            if ref := whole.get(f"{key}Ref"):
                texts = _texts(cluster.source(kind, ref["name"], pod, ref.get("optional")))
                variables |= {whole.get("prefix", "") + name: texts[name] for name in texts}
    for item in container.get("env") or ():
        if "valueFrom" not in item:
            variables[item["name"]] = expand(item.get("value", ""), variables)
        elif (value := _value_from(item["valueFrom"], container, pod, cluster)) is not None:
            variables[item["name"]] = value
    # It means one for each GPU. With none, torchrun would start one for each core, in every pod.
    if variables.get(_PROCESSES) in ("auto", "gpu"):
        variables[_PROCESSES] = "1"
    return variables


def contents(source: Manifest) -> dict[str, bytes]:
    """Those of a ConfigMap or a Secret, by key."""
    data = source.get("data") or {}
    is_secret = source.get("kind") == "Secret"
    plain, encoded = ({}, data) if is_secret else (data, source.get("binaryData") or {})
    decoded = {key: base64.b64decode(value) for key, value in encoded.items()}
    return decoded | {key: value.encode() for key, value in plain.items()}


def downward(ref: Manifest, pod: Manifest, cluster: Cluster, container: str = "") -> str:
    """What a `fieldRef` or a `resourceFieldRef` in `ref` stands for."""
    if wanted := ref.get("resourceFieldRef"):
        name = wanted.get("containerName") or container
        everyone = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())]
        own = next((one for one in everyone if one["name"] == name), None)
        side, _, resource = wanted["resource"].partition(".")
        amount = dig(own, "resources", side, resource)
        if amount is None and side == "limits":
            amount = dig(cluster.node_of(pod), "status", "allocatable", resource)
        divisor = parse_quantity(wanted.get("divisor", 0)) or parse_quantity(1)
        return str(-(-parse_quantity(amount or 0) // divisor))
    path = ref["fieldRef"]["fieldPath"]
    if subscript := _SUBSCRIPT.fullmatch(path):
        return str(dig(pod, "metadata", subscript[1], subscript[2]) or "")
    value = dig(pod, *path.split(".")) or ""
    if isinstance(value, dict):
        return "\n".join(f"{key}={_quoted(value[key])}" for key in sorted(value))
    return ",".join(one["ip"] for one in value) if isinstance(value, list) else str(value)


def _value_from(ref: Manifest, container: Manifest, pod: Manifest, cluster: Cluster) -> str | None:
    for key, kind in _KINDS.items():
        if wanted := ref.get(f"{key}KeyRef"):
            name, optional = wanted["name"], wanted.get("optional")
            value = _texts(cluster.source(kind, name, pod, optional)).get(wanted["key"])
            if value is None and not optional:
                where = f"{kind} {pod['metadata']['namespace']}/{name}"
                raise MissingError(f"couldn't find key {wanted['key']} in {where}")
            return value
    return downward(ref, pod, cluster, container["name"])


def _texts(source: Manifest) -> dict[str, str]:
    return {key: value.decode(errors="surrogateescape") for key, value in contents(source).items()}


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
