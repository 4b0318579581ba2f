"""What Kubernetes' own controllers make of their kinds."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.core.jobs.products import (
    Claim,
    Name,
    Products,
    claims_from,
    revision_label,
)
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.names import Form
from pulumi_batchml.core.kube.pod_security import TEMPLATE_PATHS
from pulumi_batchml.core.model.gang import Role

_LONGEST_CRON_JOB = 52
_MINUTES = "0" * 8
"""Since 1970. A CronJob adds them to its runs' names."""


class _Native(Products):
    kinds = tuple(TEMPLATE_PATHS)

    def names(self, job: Entry, name: str, roles: Sequence[Role]) -> Iterator[Name]:
        if job.kind[1] == "StatefulSet":
            yield revision_label(name)
        if job.kind[0] != "batch" or not roles:
            return
        spec = roles[0].path[:-1]
        if job.reference.startswith("CronJob/"):
            yield Name(name, "name", Form.OBJECT, longest=_LONGEST_CRON_JOB)
            name = f"{name}-{_MINUTES}"
        if not job.at(*spec, "manualSelector"):
            yield Name(name, "job-name label", Form.OBJECT)
        completions = job.at(*spec, "completions") or 1
        if job.at(*spec, "completionMode") == "Indexed" and isinstance(completions, int):
            yield Name(f"{name}-{completions - 1}", "host name", Form.HOST)

    def claims(self, job: Entry, role: Role) -> Iterator[Claim]:
        return claims_from(job.at("spec", "volumeClaimTemplates"), role, is_shared=False)


PROVIDES = (_Native(),)
