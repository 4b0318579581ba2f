"""What only Karpenter's real AWS controller can show of a platform. The tests share one."""

import json
import re
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from pulumi_batchml.core.kube.objects import ADMISSION_V1, dig, manifest
from pulumi_batchml.core.kube.resources import EFA
from pulumi_batchml.core.model import labels
from pulumi_batchml.plan.render.tags import UNTAGGABLE
from pulumi_batchml.rehearsal.engine import rehearse
from pulumi_batchml.rehearsal.jobs import Submitter, read_jobs
from pulumi_batchml.rehearsal.scenario import Scenario
from pulumi_batchml.sandbox.local_pods import is_controller
from tests.live.aws.cloud import empty_account, paid_as, stack, tags_of
from tests.live.platform import START_SECONDS
from tests.support import builders
from tests.support.iam import refused
from tests.support.waiting import becomes_true, wait_for

pytestmark = pytest.mark.live

# The only zone in which EC2 offers hpc6id.
REGION, ZONE = "us-east-2", "us-east-2b"
MIRROR = "111122223333.dkr.ecr.us-east-2.amazonaws.com/ml"
RESERVED, BLOCKS, NODES = "cr-0a10", ("cr-0b1", "cr-0b2"), 3
IMAGES = ("al2023@v20260724", "al2023@v20260714")
TAGS, DEFAULT_TAGS = {"cost-centre": "0123"}, {"owner": "ml-platform"}


def pool(instance_type, nodes, **keys):
    usual = {"zone": ZONE, "sharedBy": ["dev"], "idleTimeout": "1h"}
    return {"instanceTypes": [instance_type], "maxNodes": nodes, **usual, **keys}


def changed(*patches):
    blocks = [{"id": name, "type": "capacity-block"} for name in BLOCKS]
    pools = {
        "a10g": pool("g5.12xlarge", 2 * NODES, spareNodes=NODES, reservation=RESERVED),
        "block": pool("p4d.24xlarge", 2, reservations=blocks, efa=True),
        "hpc": pool("hpc6id.32xlarge", 1, efa=True),
        "dense": pool("d2.xlarge", 1),
    }
    config = {"operators": [], "pools": pools, "tags": TAGS, "mirror": {"images": MIRROR}}
    settings = {"aws:region": REGION, "aws:defaultTags": {"tags": DEFAULT_TAGS}}
    return stack("dev", config, *patches, settings=settings)


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    with empty_account(tmp_path_factory.mktemp("aws"), REGION) as cloud:
        cloud.engine.provide(chosen := changed())
        size = {"CapacityReservationId": RESERVED, "TotalInstanceCount": NODES}
        cloud.account.control("reserve", record=size)
        cloud.engine.up(chosen)
        cloud.deployed = chosen
        yield cloud


@pytest.fixture
def cloud(deployed):
    """With no job and no node of a pool."""
    yield deployed
    deployed.clear()


def gang(pods, name="train", **options):
    return builders.volcano_job(pods, name, **options)


@contextmanager
def without_policy(cloud, name, when):
    binding = manifest(ADMISSION_V1, "ValidatingAdmissionPolicyBinding", name)
    cloud.api.patch(binding, {"spec": {"validationActions": ["Audit" if when else "Deny"]}})
    try:
        yield
    finally:
        cloud.api.patch(binding, {"spec": {"validationActions": ["Deny"]}})


@contextmanager
def without_hiding(cloud, when):
    """The reconciler would hide the pods that wait, which is the other half of the safeguard."""
    role = cloud.api.get("rbac.authorization.k8s.io/v1", "Role", labels.RECONCILER, "dev")
    kept = [rule for rule in role["rules"] if not (when and "pods/status" in rule["resources"])]
    cloud.api.patch(role, {"rules": kept})
    try:
        yield
    finally:
        cloud.api.patch(role, {"rules": role["rules"]})


def why(cloud, job):
    return cloud.batchml("why", f"vcjob/{job}", "-n", "dev").stdout


@pytest.mark.parametrize("next_gang", ["queued", "late"])
def test_reserved_pool_comes_back_reserved_after_an_image_change(cloud, safeguard, next_gang):
    """A queued gang is let in as the old nodes come free, and a late one while they terminate."""

    def is_answered():
        nominated = (dig(pod, "status", "nominatedNodeName") for pod in cloud.cluster.pods(second))
        is_bought = len(cloud.instances("a10g")) == 2 * NODES
        return is_bought or (safeguard and [*nominated] == [labels.AWAITS_RESERVED] * NODES)

    first = cloud.submit(gang(NODES, "first", gpus=4), "dev", "a10g")
    assert cloud.runs(first, NODES), cloud.state()
    old = cloud.instances("a10g")
    assert [*map(paid_as, old)] == [RESERVED] * NODES
    node_class = cloud.api.get("karpenter.k8s.aws/v1", "EC2NodeClass", "a10g")
    (other,) = set(IMAGES) - {node_class["spec"]["amiSelectorTerms"][0]["alias"]}
    cloud.api.patch(node_class, {"spec": {"amiSelectorTerms": [{"alias": other}]}})
    wait_for(lambda: all(n["spec"].get("unschedulable") for n in cloud.cluster.nodes()), "cordons")
    for node in cloud.cluster.nodes():  # As Kubernetes' node controller would, which does not run.
        taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
        cloud.api.patch(node, {"spec": {"taints": [*node["spec"]["taints"], taint]}})
    assert cloud.runs(first, NODES, within=0)

    cloud.account.control("end-seconds", seconds=3600)
    with (
        without_policy(cloud, "batchml-reserved-first-a10g", when=not safeguard),
        without_hiding(cloud, when=not safeguard),
    ):
        if next_gang == "queued":
            second = cloud.submit(gang(NODES, "second", gpus=4), "dev", "a10g")
        cloud.remove(first)
        wait_for(lambda: len(cloud.claims_with("InstanceTerminating")) == NODES, "their end")
        if next_gang == "late":
            second = cloud.submit(gang(NODES, "second", gpus=4), "dev", "a10g")
        wait_for(is_answered, "Karpenter or the reconciler to act")
        if safeguard:
            assert "reserved nodes still ending" in why(cloud, "second")
        cloud.account.control("end-seconds", seconds=1)
        assert cloud.runs(second, NODES), cloud.state()

    nodes = {pod["spec"]["nodeName"] for pod in cloud.cluster.pods(second)}
    new = [one for one in cloud.instances("a10g") if one["PrivateDnsName"] in nodes]
    assert {one["ImageId"] for one in new}.isdisjoint(one["ImageId"] for one in old)
    assert [*map(paid_as, new)] == [RESERVED if safeguard else "on-demand"] * NODES
    assert not safeguard or len(cloud.instances("a10g")) == NODES


def test_pool_buys_on_demand_beyond_its_reservation(cloud):
    with cloud.reservation(RESERVED, TotalInstanceCount=1):
        job = cloud.submit(gang(NODES, gpus=4), "dev", "a10g")
        assert cloud.runs(job, NODES), cloud.state()
        assert sorted(map(paid_as, cloud.instances("a10g"))) == [RESERVED, *["on-demand"] * 2]


def test_job_waits_for_next_weeks_block_and_why_names_it(cloud):
    with cloud.reservation(BLOCKS[0], State="expired"):
        with cloud.reservation(BLOCKS[1], State="scheduled"):
            job = cloud.submit(gang(2), "dev", "block")
            assert becomes_true(lambda: "has not begun" in why(cloud, "train"), START_SECONDS)
            assert BLOCKS[1] in why(cloud, "train")
            assert cloud.instances("block") == []
        assert cloud.runs(job, 2), cloud.state()
        assert [*map(paid_as, cloud.instances("block"))] == [BLOCKS[1]] * 2


@contextmanager
def with_on_demand(cloud, name):
    """As `capacityTypes: [reserved, on-demand]` renders it."""

    def require(requirements):
        cloud.api.patch(pool, {"spec": {"template": {"spec": {"requirements": requirements}}}})

    pool = cloud.api.get("karpenter.sh/v1", "NodePool", name)
    own, both = pool["spec"]["template"]["spec"]["requirements"], ["reserved", "on-demand"]
    require([r | {"values": both} if r["key"] == labels.CAPACITY_TYPE else r for r in own])
    try:
        yield
    finally:
        require(own)


def test_job_keeps_off_a_block_that_ends_before_its_limit(cloud):
    def bought_for(job):
        assert cloud.runs(job, 2), cloud.state()
        nodes = {pod["spec"]["nodeName"] for pod in cloud.cluster.pods(job)}
        cloud.remove(job)
        return {paid_as(one) for one in cloud.instances("block") if one["PrivateDnsName"] in nodes}

    def submit(name, time):
        return cloud.submit(gang(2, name), "dev", "block", time=time)

    with cloud.reservation(BLOCKS[0], EndDate=datetime.now(UTC) + timedelta(hours=3)):
        with cloud.reservation(BLOCKS[1], State="scheduled"):
            # EC2 has the block for longer than this, and Karpenter does not.
            long = submit("long", "2h30m")
            said = f"Block {BLOCKS[0]} ends too soon"
            assert becomes_true(lambda: said in why(cloud, "long"), START_SECONDS)
            assert bought_for(submit("short", "2h")) == {BLOCKS[0]}
            assert bought_for(submit("endless", None)) == {BLOCKS[0]}
            with with_on_demand(cloud, "block"):
                assert bought_for(long) == {"on-demand"}
            cloud.clear()
            assert bought_for(submit("warms", None)) == {BLOCKS[0]}
            long = submit("waits", "2h30m")
        assert bought_for(long) == {BLOCKS[1]}


def test_up_fails_on_a_reservation_that_is_no_longer_active(cloud):
    with cloud.reservation(RESERVED, State="cancelled"):
        result = cloud.pulumi(changed(), "up", "--yes", "--skip-preview")
    assert result.exit_code != 0
    assert f"Karpenter finds no active reservation {RESERVED}" in result.output


def test_up_says_why_a_node_class_is_not_ready(cloud):
    nowhere = {"spec": {"subnetSelectorTerms": [{"tags": {"tier": "none"}}]}}
    wrong = changed({"overrides": {"EC2NodeClass/dense": nowhere}})
    result = cloud.pulumi(wrong, "up", "--yes", "--skip-preview")
    cloud.engine.up(changed())
    assert result.exit_code != 0
    assert "EC2NodeClass dense: Karpenter finds no subnet tagged tier=none" in result.output


@pytest.mark.parametrize(
    ("key", "patch"),
    [
        ("cluster.name", {"name": "ml-other"}),
        ("network.cidr", {"network": {"cidr": "10.11.0.0/16"}}),
        ("network.zones", {"network": {"zones": ["us-east-2b", "us-east-2c"]}}),
    ],
    ids=["name", "cidr", "zones"],
)
def test_change_that_would_replace_the_cluster_is_refused(cloud, key, patch):
    result = cloud.pulumi(changed({"cluster": patch}), "up", "--yes", "--skip-preview")
    assert result.exit_code != 0
    assert key in result.output
    assert not re.search(r"(creating|updating|deleting) \(", result.output)


@pytest.mark.parametrize("name", ["hpc", "dense", "block"])
def test_largest_pod_that_passes_the_checks_gets_a_node_and_fits_it(cloud, name):
    largest, job = cloud.largest_pod(name, "dev"), gang(1)
    assert (EFA in largest) == (name != "dense")
    builders.templates(job)[0]["spec"]["containers"][0]["resources"] = {"limits": largest}
    assert cloud.runs(cloud.submit(job, "dev", name), 1), cloud.state()
    assert len(cloud.instances(name)) == 1


def test_tags_reach_every_resource_instance_and_volume(cloud):
    job = gang(2, gpus=4)
    del job["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert cloud.runs(cloud.submit(job, "dev", "a10g"), 2), cloud.state()
    wanted = (TAGS | DEFAULT_TAGS).items()
    pools = {tags_of(one).get(labels.NODE_POOL) for one in cloud.instances()}
    assert pools == {None, "a10g", "a10g-helpers"}
    assert all(wanted <= tags_of(one).items() for one in cloud.instances())

    fleets = [call["params"] for call in cloud.calls() if call["action"] == "ec2:CreateFleet"]
    ec2 = cloud.client("ec2")
    listed = ec2.describe_launch_templates()["LaunchTemplates"]
    (system,) = (one["LaunchTemplateId"] for one in listed if "system" in one["LaunchTemplateName"])
    (version,) = ec2.describe_launch_template_versions(LaunchTemplateId=system)[
        "LaunchTemplateVersions"
    ]
    for launch in [version["LaunchTemplateData"], *fleets]:
        volume, *_ = (one for one in launch["TagSpecifications"] if one["ResourceType"] == "volume")
        assert wanted <= tags_of(volume).items()

    exported = cloud.engine.run(["stack", "export"]).output
    resources = json.loads(exported[exported.index("{") :])["deployment"]["resources"]
    untaggable = tuple(f":{kind.partition('.')[2]}" for kind in UNTAGGABLE)
    ours = [
        r for r in resources if r["type"].startswith("aws:") and not r["type"].endswith(untaggable)
    ]
    assert len(ours) > 30
    assert [r["urn"] for r in ours if not wanted <= r["outputs"]["tagsAll"].items()] == []
    assert refused(cloud.controller_policy(), cloud.calls()) == []


def test_second_preview_with_tags_and_a_mirror_shows_no_change(cloud):
    result = cloud.pulumi(changed(), "preview", "--expect-no-changes")
    assert result.exit_code == 0, result.output


def test_controllers_take_their_images_from_the_mirror(cloud):
    file = cloud.write(changed())
    listed = json.loads(cloud.batchml("images", "--stack", file, "--format", "json").stdout)
    targets = {one["target"].rpartition(":")[0] for one in listed["images"]}
    pods = filter(is_controller, cloud.api.list("v1", "Pod"))
    pulled = {one["image"] for pod in pods for one in pod["spec"]["containers"]}
    assert len(pulled) >= 5
    assert all(image.startswith(f"{MIRROR}/") for image in pulled)
    assert {image.partition("@")[0].rpartition(":")[0] for image in pulled} <= targets


def test_ec2_refuses_part_of_a_gang_in_a_rehearsal(cloud, tmp_path):
    (file := tmp_path / "job.json").write_text(json.dumps(gang(3, gpus=0, requests={"cpu": "6"})))
    jobs = read_jobs(cloud.deployed, [str(file)], Submitter("dev", "cpu"))
    scenario = Scenario(ec2_capacity={"cpu": 1}, lose_node=True, run_for=1, timeout=START_SECONDS)
    report = rehearse(cloud.home, cloud.deployed.spec, jobs, scenario)
    assert report.is_kept, report.problems
    assert [(one.name, one.bought) for one in report.pools] == [("cpu", 4)]
    replies = (call["reply"] or {} for call in cloud.calls())
    codes = {error["ErrorCode"] for reply in replies for error in reply.get("Errors", ())}
    assert "InsufficientInstanceCapacity" in codes
