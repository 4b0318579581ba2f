"""The rule about the names that controllers make from a job's."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.check.analysis.made_pods import Workload, workloads
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.check.rules.subjects import when
from pulumi_batchml.core.jobs.fields import stored_name
from pulumi_batchml.core.jobs.products import Name, Products
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import spell
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model.gang import Role


@rule("generated-names-valid", ERROR, when(lambda _: True, workloads), KUBERNETES, decides_fit=True)
def names_valid(workload: Workload, _: Snapshot) -> Iterator[Fault]:
    """Controllers make the names of Jobs, Services, hosts and labels from a job's own, and most of
    those take 63 characters and no dots. Often the job is accepted, and no pod comes. A warning
    where the length of a hash decides.

    Fix: shorten the name, and keep to lower-case letters, digits and dashes.
    """
    for job, products, roles in workload.jobs:
        names = attempt(_names, job, products, roles)
        if is_unknown(names) or not names:
            continue
        worst = max(names, key=lambda name: len(name.text) - name.longest)
        if (excess := len(worst.text) - worst.longest) > 0:
            is_certain = any(len(one.text) - one.leeway > one.longest for one in names)
            problem = (
                f"its {worst.what} {worst.text} has {len(worst.text)} characters, of at most "
                f"{worst.longest}, so it will {'' if is_certain else 'very likely '}be refused"
            )
            fix = f"shorten {spell(worst.path)} by {excess}"
            yield fault(job, problem, fix, worst.path, [workload.entry], error_if(is_certain))
        elif bad := next((n for n in names if not n.form.takes(n.text)), None):
            problem = f"its {bad.what} {bad.text} is not valid, so it will be refused"
            fix = f"use only {bad.form.words} in {spell(bad.path)}"
            yield fault(job, problem, fix, bad.path, [workload.entry])


def _names(job: Entry, products: Products, roles: Sequence[Role]) -> list[Name]:
    has_name = job.at("metadata", "name") or job.at("metadata", "generateName")
    return list(products.names(job, stored_name(job.value), roles)) if has_name else []
