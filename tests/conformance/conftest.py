from pathlib import Path

import pytest

from pulumi_batchml.guard import deployment
from pulumi_batchml.guard.certificate import self_signed
from pulumi_batchml.jobs.preflight import checked_plan
from pulumi_batchml.kube.api import ApiError
from pulumi_batchml.kube.documents import parse_trusted
from pulumi_batchml.kube.objects import manifest
from pulumi_batchml.model.late import resolve, sketch
from tests.support.builders import spec, volcano_job
from tests.support.stacks import FSX
from tests.support.waiting import wait_for

EVERY_OPTION = {
    "cluster": {
        "subnets": ["subnet-0a1b"],
        "systemNodes": {"selector": {"role": "system"}, "tolerate": ["system"]},
    },
    "karpenter": {"featureGates": {"nodeOverlay": True}},
    "priorities": {"urgent": 1000},
    "guard": {"hostNetwork": True},
    "pools": {
        "a10": {
            "instanceTypes": [
                "g5.12xlarge",
                {"name": "g9.12xlarge", "vcpus": 48, "memory": "192Gi", "gpus": 4},
            ],
            "maxNodes": 4,
            "capacityTypes": ["on-demand", "spot"],
            "disk": "0.5Ti",
            "idleTimeout": "1h30m",
        },
        "block": {
            "instanceTypes": ["p6-b300.48xlarge"],
            "maxNodes": 2,
            "zone": "us-west-2a",
            "efa": True,
            "reservation": {"id": "cr-0a1b", "type": "capacity-block"},
        },
        "arm": {"instanceTypes": ["g5g.xlarge"], "maxNodes": 1},
    },
    "teams": {
        "research": {
            "quota": {"a10": 4},
            "groups": ["ml engineers"],
            "volumes": {"scratch": FSX, "runs": {"s3": "runs/a", "mountPath": "/mnt/runs"}},
        }
    },
}


def is_refused(api, obj):
    try:
        api.create(obj, dry_run=True)
    except ApiError as error:
        return "ValidatingAdmissionPolicy" in str(error)
    return False


@pytest.fixture(scope="session")
def platform_spec():
    return spec(EVERY_OPTION)


@pytest.fixture(scope="session")
def api(bare_api, upstream, platform_spec):
    """An API server with upstream's CRDs and all objects of an EKS platform, and no controller."""
    data = self_signed(deployment.HOST).secret_data()
    late = {deployment.NEW_KEY_PAIR: data, deployment.STORED_CERTIFICATE: data["tls.crt"]}
    objects = resolve(sketch(checked_plan(platform_spec, Path()).plan.objects()), late.__getitem__)

    files = [
        file for name in ("karpenter", "volcano") for file in (upstream / "crds" / name).iterdir()
    ]
    crds = [obj for file in files for obj in parse_trusted(file.read_bytes())]
    crds += [obj for obj in objects if obj["kind"] == "CustomResourceDefinition"]
    for crd in crds:
        bare_api.create(crd)

    def established():
        found = bare_api.list("apiextensions.k8s.io/v1", "CustomResourceDefinition")
        states = [
            {c["type"]: c["status"] for c in one["status"]["conditions"] or ()} for one in found
        ]
        return all(state.get("Established") == "True" for state in states)

    wait_for(established, "the CRDs")
    for obj in objects:
        # The operator's webhooks fail closed, and no operator runs here.
        if obj not in crds:
            bare_api.create(obj, dry_run=obj["kind"] == "ValidatingWebhookConfiguration")
    bare_api.create(manifest("v1", "Namespace", "elsewhere"))

    for namespace in ("research", "elsewhere"):
        plain = volcano_job()
        plain["metadata"]["namespace"] = namespace
        wait_for(lambda job=plain: is_refused(bare_api, job), "the policies")
    wait_for(lambda: bare_api.get("v1", "ServiceAccount", "default", "elsewhere"), "the namespace")
    return bare_api
