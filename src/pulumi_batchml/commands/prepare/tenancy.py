"""Keeping a job's pods off the nodes of other tenants, as the gate takes them to be."""

from pulumi_batchml.check.analysis.pools import Pool
from pulumi_batchml.core.kube.objects import Manifest, branch, dig, discard
from pulumi_batchml.core.kube.resources import Resources
from pulumi_batchml.core.kube.shapes import REQUIRED
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.tenants import apart_from_others, is_about_tenants

_REPELS = ("spec", "affinity", "podAntiAffinity")


def set_tenant(template: Manifest, tenant: str | None, size: Resources, pool: Pool) -> None:
    """With None, it takes out what an earlier `prepare` wrote.

    Pods that fill a node need only the label, by which others stay away. Schedulers pay for a term.
    """
    written = dig(template, *_REPELS, REQUIRED) or []
    terms = [term for term in written if not is_about_tenants(term)]
    if tenant and pool.has_room_beside(size):
        terms.append(apart_from_others(tenant))
    if terms:
        branch(template, *_REPELS)[REQUIRED] = terms
    elif written:
        discard(template, _REPELS, REQUIRED)
        if not dig(template, *_REPELS[:-1]):
            del template["spec"]["affinity"]
    if tenant:
        branch(template, "metadata", "labels")[labels.TENANT] = tenant
    else:
        discard(template, ("metadata", "labels"), labels.TENANT)
