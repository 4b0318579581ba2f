"""An API server with upstream's CRDs and all objects of a platform, and no controller."""

from pathlib import Path

import ryaml

from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import annotation, manifest, reference
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.late import resolve, sketch
from pulumi_batchml.core.model.plan import PATCHES
from pulumi_batchml.plan.guard import deployment
from pulumi_batchml.plan.guard.certificate import self_signed
from pulumi_batchml.plan.guard.reconciler import USER
from tests.support import upstream
from tests.support.builders import pytorch_job
from tests.support.waiting import wait_for

_UNUSED_AND_LARGE = (
    "cronjobs",
    "scheduledsparkapplications",
    "sparkconnects",
    "_trainingruntimes",
)


def is_refused(api, obj):
    try:
        api.create(obj, dry_run=True)
    except ApiError as error:
        return "denied request" in str(error)
    return False


def stored_version(crd):
    return next(one for one in crd["spec"]["versions"] if one["storage"])


def with_one_version(crd):
    """The server takes seconds over each large schema, and nothing here uses an older one."""
    return crd | {"spec": crd["spec"] | {"versions": [stored_version(crd)]}}


def is_served(api, crd):
    """By discovery, since a list of the CRDs themselves is megabytes."""
    api_version = f"{crd['spec']['group']}/{stored_version(crd)['name']}"
    try:
        return bool(api.path(api_version, crd["spec"]["names"]["kind"]))
    except ApiError:
        return False


def _confines_the_reconciler(api):
    other = manifest("v1", "ConfigMap", "other", namespace=labels.SYSTEM_NAMESPACE)
    try:
        api.as_user(USER).create(other, dry_run=True)
    except ApiError as error:
        return "not the reconciler's" in str(error)
    return False


def with_platform(api, spec, projects=("karpenter", "volcano")):
    data = self_signed(deployment.HOST).secret_data()
    late = dict.fromkeys([deployment.NEW_KEY_PAIR, deployment.NEXT_KEY_PAIR], data)
    for certificate in (deployment.STORED_CERTIFICATE, deployment.TRUSTED_CERTIFICATES):
        late[certificate] = data["tls.crt"]
    objects = resolve(sketch(checked_plan(spec, Path()).plan.objects()), late.__getitem__)

    files = [file for name in projects for file in upstream.crd_files(name)]
    files = [file for file in files if not any(kind in file.name for kind in _UNUSED_AND_LARGE)]
    crds = [obj for file in files for obj in ryaml.loads_all(file.read_text()) if obj]
    crds += [obj for obj in objects if obj["kind"] == "CustomResourceDefinition"]
    for crd in crds:
        api.create(with_one_version(crd))
    wait_for(lambda: all(is_served(api, crd) for crd in crds), "the CRDs")
    for obj in objects:
        # The operator's webhooks fail closed, and no operator runs here.
        if obj not in crds and not (obj["kind"] == "Deployment" and annotation(obj, PATCHES)):
            api.create(obj, dry_run=obj["kind"] == "ValidatingWebhookConfiguration")
    api.create(manifest("v1", "Namespace", "elsewhere"))

    for namespace in ("research", "elsewhere"):
        plain = pytorch_job(tolerations=[labels.pool_taint("h100")])
        plain["metadata"]["namespace"] = namespace
        wait_for(lambda job=plain: is_refused(api, job), "the policies")
    if any(reference(obj) == f"Deployment/{labels.RECONCILER}" for obj in objects):
        wait_for(lambda: _confines_the_reconciler(api), "the reconciler's policy")
    wait_for(lambda: api.get("v1", "ServiceAccount", "default", "elsewhere"), "the namespace")
    return api
