"""What its controller makes of a LeaderWorkerSet: StatefulSets of leaders and of workers."""

from collections.abc import Iterator, Mapping, Sequence

from pulumi_batchml.core.jobs.products import (
    SERVICES,
    Claim,
    Name,
    Products,
    claims_from,
    revision_label,
)
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.names import Form
from pulumi_batchml.core.model.gang import Role
from pulumi_batchml.integrations.kinds.lws.keys import API_VERSION
from pulumi_batchml.integrations.kinds.lws.read import GROUP


class _Lws(Products):
    kinds = ((API_VERSION, "LeaderWorkerSet"),)

    def names(self, job: Entry, name: str, roles: Sequence[Role]) -> Iterator[Name]:
        yield Name(name, "name", Form.SERVICE)
        last = (job.at("spec", "replicas") or 1) - 1
        yield revision_label(f"{name}-{last}" if _has_workers(job) else name)

    def objects(self, job: Entry, roles: Sequence[Role]) -> Mapping[str, int]:
        return {SERVICES: 1, "statefulsets.apps": 1 + _has_workers(job)}

    def claims(self, job: Entry, role: Role) -> Iterator[Claim]:
        return claims_from(job.at(*GROUP, "volumeClaimTemplates"), role, is_shared=False)


def _has_workers(job: Entry) -> bool:
    return bool((job.at(*GROUP, "size") or 1) > 1)


PROVIDES = (_Lws(),)
