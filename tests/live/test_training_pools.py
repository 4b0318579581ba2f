"""Pools as they are on EKS, with EFA, a reservation and storage, on the real controllers."""

import pytest
from click.testing import CliRunner

from pulumi_batchml.cli.main import main
from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.core.kube.resources import EFA
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.integrations.accelerators.nvidia.install import GPU_PRESENT
from tests.live.causes import expect_cause
from tests.support.builders import pytorch_job, templates
from tests.support.stacks import FSX

pytestmark = pytest.mark.live

PAGES = "hugepages-2Mi"
AS_IN_PROD = {
    "karpenter": {"mode": "install"},
    "pools": {"h100": {"zone": "us-west-2a", "efa": True, "reservation": "cr-0a"}},
    "teams": {
        "research": {
            "volumes": {"scratch": FSX, "runs": {"s3": "runs/a", "mountPath": "/mnt/runs"}}
        }
    },
}
CHARGED = {"overrides": {"Release/volcano": {"custom": {"ignored_provisioners": "none"}}}}


@pytest.mark.parametrize(
    ("safeguard", "changes"),
    [(True, AS_IN_PROD), (False, AS_IN_PROD | CHARGED)],
    ids=["safeguard-on", "safeguard-off"],
)
def test_gang_with_efa_hugepages_and_volumes_starts_from_zero(platform, safeguard):
    gang = pytorch_job(4)
    for pod in templates(gang):
        pod["spec"]["containers"][0]["resources"]["limits"][PAGES] = "5120Mi"
    job = platform.submit(gang)
    assert platform.starts(job, 4, safeguard) == safeguard
    assert platform.launched() == (4 if safeguard else 0)
    if not safeguard:
        expect_cause(platform, job, "misconfigured")
    pod = platform.cluster.pods(job)[0]["spec"]
    assert (pod["containers"][0]["resources"]["limits"][EFA], pod["serviceAccountName"]) == (
        "32",
        labels.JOBS_ACCOUNT,
    )


def test_up_fails_until_the_clusters_own_plugin_tolerates_the_pools(platform):
    own_labels = {"app": "plugin"}
    pod = {
        "containers": [{"name": "main", "image": "nvidia/k8s-device-plugin:v1"}],
        "nodeSelector": {GPU_PRESENT: "true"},
    }
    spec = {
        "selector": {"matchLabels": own_labels},
        "template": {"metadata": {"labels": own_labels}, "spec": pod},
    }
    plugin = platform.create(
        manifest("apps/v1", "DaemonSet", "plugin", namespace="kube-system", spec=spec)
    )
    patch = {
        "devicePlugins": "existing",
        "pools": {"new": {"instanceTypes": ["g5.xlarge"], "maxNodes": 1}},
    }
    with pytest.raises(BatchmlError, match="kube-system/plugin does not tolerate") as raised:
        platform.up(patch)
    assert "Traceback" not in str(raised.value)
    pools = {one["metadata"]["name"] for one in platform.api.list("karpenter.sh/v1", "NodePool")}
    assert ("new" in pools, "h100" in pools) == (False, True)

    platform.api.patch(
        plugin, {"spec": {"template": {"spec": {"tolerations": [labels.TOLERATION]}}}}
    )
    platform.up(patch)


def test_doctor_finds_the_deployed_platform_well_and_sees_the_guard_go(platform, monkeypatch):
    monkeypatch.setenv("BATCHML_SANDBOX", str(platform.home.root))
    command = ["doctor", "--strict", "--stack", str(platform.stack().path)]
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 0, result.output
    with platform.without_webhook(""):
        result = CliRunner().invoke(main, command)
    assert (result.exit_code, "problem: guard" in result.output) == (1, True)
