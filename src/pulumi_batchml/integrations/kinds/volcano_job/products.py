"""What Volcano's controller makes of its Job."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pulumi_batchml.core.jobs.products import (
    CONFIG_MAPS,
    SECRETS,
    SERVICES,
    Claim,
    Name,
    Products,
    mappings,
)
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.names import Form
from pulumi_batchml.core.model.gang import Role


class _VolcanoJob(Products):
    kinds = (("batch.volcano.sh", "Job"),)
    passes_priority = True

    def names(self, job: Entry, name: str, roles: Sequence[Role]) -> Iterator[Name]:
        for role in roles:  # The webhook puts the task's index where the pod's would be.
            yield Name(role.name, "task", Form.OBJECT, (*role.path[:-1], "name"))
            yield Name(f"{name}-{role.name}-{role.path[2]}", "pod name", Form.OBJECT)

    def objects(self, job: Entry, roles: Sequence[Role]) -> Mapping[str, int]:
        plugins = set(job.at("spec", "plugins") or ())
        finds_peers = int(bool(plugins & {"svc", "pytorch", "tensorflow", "mpi"}))
        has_keys = int(bool(plugins & {"ssh", "mpi"}))
        return {SERVICES: finds_peers, CONFIG_MAPS: finds_peers, SECRETS: has_keys}

    def pod(self, job: Entry, role: Role) -> Mapping[str, Any]:
        if not job.at("spec", "plugins"):
            return role.pod
        added = [
            {"name": f"{job.name}-svc", "configMap": {}},
            {"name": f"{job.name}-ssh", "secret": {}},
        ]
        return {**role.pod, "volumes": [*(role.pod_spec.get("volumes") or ()), *added]}

    def claims(self, job: Entry, role: Role) -> Iterator[Claim]:
        """Every pod of the job mounts each of them."""
        for volume in mappings(job.at("spec", "volumes")):
            if name := volume.get("volumeClaimName"):
                yield Claim(str(name))
            elif spec := volume.get("volumeClaim"):
                yield Claim(f"for {volume.get('mountPath')}", spec)


PROVIDES = (_VolcanoJob(),)
