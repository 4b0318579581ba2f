"""An API server with upstream's CRDs and all objects of a platform, and no controller."""

from pathlib import Path

from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.documents import parse_trusted
from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.late import resolve, sketch
from pulumi_batchml.plan.guard import deployment
from pulumi_batchml.plan.guard.certificate import self_signed
from tests.support import upstream
from tests.support.builders import pytorch_job
from tests.support.waiting import wait_for

_UNUSED_AND_LARGE = (
    "raycronjobs",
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


def with_platform(api, spec, projects=("karpenter", "volcano")):
    data = self_signed(deployment.HOST).secret_data()
    late = dict.fromkeys([deployment.NEW_KEY_PAIR, deployment.NEXT_KEY_PAIR], data)
    for certificate in (deployment.STORED_CERTIFICATE, deployment.TRUSTED_CERTIFICATES):
        late[certificate] = data["tls.crt"]
    objects = resolve(sketch(checked_plan(spec, Path()).plan.objects()), late.__getitem__)

    files = [file for name in projects for file in upstream.crd_files(name)]
    files = [file for file in files if not any(kind in file.name for kind in _UNUSED_AND_LARGE)]
    crds = [obj for file in files for obj in parse_trusted(file.read_bytes())]
    crds += [obj for obj in objects if obj["kind"] == "CustomResourceDefinition"]
    for crd in crds:
        api.create(crd)

    def established():
        found = api.list("apiextensions.k8s.io/v1", "CustomResourceDefinition")
        states = [
            {c["type"]: c["status"] for c in one["status"]["conditions"] or ()} for one in found
        ]
        return all(state.get("Established") == "True" for state in states)

    wait_for(established, "the CRDs")
    for obj in objects:
        # The operator's webhooks fail closed, and no operator runs here.
        if obj not in crds:
            api.create(obj, dry_run=obj["kind"] == "ValidatingWebhookConfiguration")
    api.create(manifest("v1", "Namespace", "elsewhere"))

    for namespace in ("research", "elsewhere"):
        plain = pytorch_job(tolerations=[labels.pool_taint("h100")])
        plain["metadata"]["namespace"] = namespace
        wait_for(lambda job=plain: is_refused(api, job), "the policies")
    wait_for(lambda: api.get("v1", "ServiceAccount", "default", "elsewhere"), "the namespace")
    return api
