"""What Spark and its operator make of an application."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pulumi_batchml.core.jobs.products import (
    CONFIG_MAPS,
    SERVICES,
    Claim,
    Name,
    Products,
    mappings,
    mounted_names,
)
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.names import Form
from pulumi_batchml.core.kube.objects import KeyPath, dig
from pulumi_batchml.core.model.gang import Role
from pulumi_batchml.integrations.kinds.spark.keys import LONGEST_SCHEDULED_NAME

_MAIN: KeyPath = ("containers", 0)
_FIELDS: dict[KeyPath, str] = {
    (*_MAIN, "resources", "requests", "cpu"): "coreRequest",
    (*_MAIN, "resources", "limits", "cpu"): "coreLimit",
    (*_MAIN, "resources", "requests", "memory"): "memory, together with its overhead,",
    (*_MAIN, "resources", "limits", "memory"): "memoryLimit",
    (*_MAIN, "securityContext"): "securityContext",
    ("securityContext",): "podSecurityContext",
    ("serviceAccountName",): "serviceAccount",
}
_OWN_LISTS = {"containers": "sidecars", "initContainers": "initContainers"}
_CLAIM_PROPERTY = r"spark\.kubernetes\.{}\.volumes\.persistentVolumeClaim\.(.+)\.options\.claimName"
_ON_DEMAND = "OnDemand"


class _Spark(Products):
    kinds = (("sparkoperator.k8s.io", "SparkApplication"),)
    own_volumes = None

    def names(self, job: Entry, name: str, roles: Sequence[Role]) -> Iterator[Name]:
        yield Name(name, "name", Form.SERVICE)
        if job.reference.startswith("Scheduled"):
            yield Name(name, "name", Form.SERVICE, longest=LONGEST_SCHEDULED_NAME)

    def objects(self, job: Entry, roles: Sequence[Role]) -> Mapping[str, int]:
        return {SERVICES: 1, CONFIG_MAPS: 1}

    def pod(self, job: Entry, role: Role) -> Mapping[str, Any]:
        """It gets only those of the application's volumes that its role mounts."""
        own = job.at(*role.path)
        template = dig(own, "template", "spec") or {}
        names = [*mounted_names({"containers": [own or {}]}), *mounted_names(template)]
        shared = [one for one in mappings(job.at("spec", "volumes")) if one.get("name") in names]
        shared = [v for v in shared if dig(v, "persistentVolumeClaim", "claimName") != _ON_DEMAND]
        main, *others = role.pod["containers"]
        return {
            **role.pod,
            "containers": [main | {"volumeMounts": [{"name": name} for name in names]}, *others],
            "volumes": [*mappings(template.get("volumes")), *shared],
        }

    def claims(self, job: Entry, role: Role) -> Iterator[Claim]:
        conf = job.at("spec", "sparkConf") or {}
        for key, name in conf.items():
            if not (match := re.fullmatch(_CLAIM_PROPERTY.format(role.name), str(key))):
                continue
            options = key.removesuffix("claimName")
            size, kind = conf.get(f"{options}sizeLimit"), conf.get(f"{options}storageClass")
            spec = {"storageClassName": kind, "resources": {"requests": {"storage": size}}}
            if name == _ON_DEMAND or "SPARK_EXECUTOR_ID" in str(name):
                yield Claim(match[1], spec, is_shared=False)
            else:  # With both options, Spark makes it.
                yield Claim(str(name), spec if size and kind else None)

    def field(self, job: Entry, role: Role, path: KeyPath) -> tuple[Entry, KeyPath]:
        for start, key in _FIELDS.items():
            if path[: len(start)] == start:
                return job, (*role.path, key, *path[len(start) :])
        if (own := _OWN_LISTS.get(str(path[0]))) and isinstance(index := path[1], int):
            index -= len(role.pod[str(path[0])]) - len(job.at(*role.path, own) or ())
            if index >= 0:
                return job, (*role.path, own, index, *path[2:])
        return job, (*role.path, "template", "spec", *path)


PROVIDES = (_Spark(),)
