"""A stack that release 0.1.0 deployed, updated by this one under a running gang."""

import json

import pytest

from pulumi_batchml.core.kube.objects import name_of
from pulumi_batchml.sandbox.aws import pulumi_programs
from pulumi_batchml.spec.parse import PLATFORM_KEY
from pulumi_batchml.spec.stack_file import load_stack
from tests.live.aws.cloud import empty_account, paid_as, stack
from tests.support import builders
from tests.support.releases import last_release, prepared_by

pytestmark = pytest.mark.live

# Its own image was never released, so every user has had to change that.
PATCH = {"ami": "al2023@v20260724"}


@pytest.fixture
def release(tmp_path):
    return last_release(tmp_path / "release")


def ids_in_state(cloud):
    exported = cloud.engine.run(["stack", "export"]).output
    resources = json.loads(exported[exported.index("{") :])["deployment"]["resources"]
    uids = ((r, r.get("outputs", {}).get("metadata")) for r in resources)
    return {r["urn"]: (r.get("id"), isinstance(m, dict) and m.get("uid")) for r, m in uids}


def test_prod_of_the_last_release_updates_under_a_running_gang(release, tmp_path):
    file = release / "stacks/Pulumi.prod.yaml"
    file.write_text(file.read_text().replace("al2023@v20260301", PATCH["ami"]))
    released = load_stack(file)
    with empty_account(tmp_path / "aws") as cloud:
        cloud.engine.provide(released)
        cloud.engine.load(released)
        (cloud.engine.project / "__main__.py").write_text(
            f"import os, runpy, sys\n"
            f"sys.path.insert(0, {str(release / 'src')!r})\n"
            f"import pulumi_batchml\n"
            f"assert pulumi_batchml.__file__.startswith(sys.path[0])\n"
            f"os.chdir({str(file.parent)!r})\n"
            f"runpy.run_path({pulumi_programs.__file__!r})['run_stack']()\n"
        )
        cloud.engine.check(cloud.engine.run(["up", "--yes", "--skip-preview"]))
        cloud.deployed = released
        old_file = prepared_by(
            release, released, builders.pytorch_job(4), "research", "--pool=h100"
        )
        job = cloud.create(old_file)
        assert cloud.runs(job, 4), cloud.state()

        def living():
            pods = {pod["metadata"]["uid"] for pod in cloud.cluster.pods(job, "Running")}
            return pods, {one["InstanceId"] for one in cloud.instances("h100")}

        before, resources = living(), ids_in_state(cloud)
        renamed = stack("prod", {"cluster": {"name": "ml-other"}})
        assert "cluster.name" in cloud.pulumi(renamed, "preview").output

        # First the package alone, then the stack of today, whose Kubernetes rolls the system nodes.
        for chosen in (released, stack("prod")):
            cloud.up(chosen)
            assert resources.items() - ids_in_state(cloud).items() == set()
            assert living() == before
            assert [*map(name_of, cloud.claims_with("Drifted"))] == []
        assert cloud.deployed.config[PLATFORM_KEY] != released.config[PLATFORM_KEY]
        network = cloud.client("eks").describe_cluster(name="ml-prod")["cluster"]
        assert network["resourcesVpcConfig"]["publicAccessCidrs"] == ["203.0.113.0/24"]
        assert "network policies" not in {one["check"] for one in cloud.doctor(cloud.deployed)}

        later = cloud.submit(builders.pytorch_job(2, "later"), "research", "h100")
        assert cloud.runs(later, 2), cloud.state()
        assert {*map(paid_as, cloud.instances("h100"))} == {"cr-0123456789abcdef0"}
