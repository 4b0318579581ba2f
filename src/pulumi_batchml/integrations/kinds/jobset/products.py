"""What JobSet's controller makes of it."""

from collections.abc import Iterator, Mapping, Sequence

from pulumi_batchml.core.jobs.products import (
    JOBS,
    SERVICES,
    Claim,
    Name,
    Products,
    claims_from,
    mappings,
)
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.names import Form
from pulumi_batchml.core.model.gang import Role


class JobSetProducts(Products):
    """Also of a JobSet that is another kind's template, which its roles' paths then lead into."""

    kinds = (("jobset.x-k8s.io", "JobSet"),)

    def names(self, job: Entry, name: str, roles: Sequence[Role]) -> Iterator[Name]:
        """As its webhook reckons them."""
        for role in roles:
            holder = role.entry or job
            longest = f"{name}-{role.name}-{_copies(job, role) - 1}"
            if holder is job:
                yield Name(role.name, "replicated job", Form.HOST, (*role.path[:-3], "name"))
            yield Name(longest, "Job name", Form.SERVICE)
            is_indexed = holder.at(*role.path[:-1], "completionMode") in (None, "Indexed")
            if is_indexed and (pods := self._completions(job, role)):
                yield Name(f"{longest}-{pods - 1}-xxxxx", "pod name", Form.SERVICE)

    def _completions(self, job: Entry, role: Role) -> int | None:
        completions: int | None = job.at(*role.path[:-1], "completions")
        return completions

    def objects(self, job: Entry, roles: Sequence[Role]) -> Mapping[str, int]:
        has_names = all(
            _of_set(job, r, "network", "enableDNSHostnames") is not False for r in roles
        )
        return {SERVICES: int(has_names), JOBS: sum(_copies(job, role) for role in roles)}

    def claims(self, job: Entry, role: Role) -> Iterator[Claim]:
        """The set makes each once."""
        for policy in mappings(_of_set(job, role, "volumeClaimPolicies")):
            yield from claims_from(policy.get("templates"), role, is_shared=True)


def _copies(job: Entry, role: Role) -> int:
    copies: int | None = (role.entry or job).at(*role.path[:-3], "replicas")
    return 1 if copies is None else int(copies)


def _of_set(job: Entry, role: Role, *path: str) -> object:
    return (role.entry or job).at(*role.path[:-5], *path)


PROVIDES = (JobSetProducts(),)
