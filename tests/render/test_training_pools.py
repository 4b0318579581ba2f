"""What a pool gets for real training, and what prepare gives its jobs."""

import json
from pathlib import Path

import pytest
import yaml

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import RefusedError
from pulumi_batchml.check.rules.registry import run_rules
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.objects import reference
from pulumi_batchml.core.kube.quantity import GIB, MIB
from pulumi_batchml.core.kube.resources import EFA, MEMORY, STORAGE
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.plan import sketched
from pulumi_batchml.errors import InputError
from pulumi_batchml.plan.aws.context import REGION
from pulumi_batchml.plan.render.platform import render_platform
from pulumi_batchml.plan.render.sandbox import for_sandbox
from tests.support import upstream
from tests.support.builders import (
    kubeflow_job,
    prepared,
    pytorch_job,
    spec,
    template,
    templates,
    view,
)
from tests.support.stacks import FSX

INSTALL = {"karpenter": {"mode": "install", "nodeRole": None}}
CREATE = {"cluster": {"mode": "create"}, "karpenter": None}
BLOCK = {"id": "cr-0a", "type": "capacity-block"}
PAGES = "hugepages-2Mi"
MIXED = ["p5.48xlarge", "p5en.48xlarge"]
DATA = {"volumes": {"scratch": FSX, "runs": {"s3": "runs/a", "mountPath": "/mnt/runs"}}}


def rendered(patch=None, **pool):
    plan = render_platform(spec({"pools": {"h100": pool}} | (patch or {})), {}).changed(sketched)
    found = {reference(obj): obj.get("spec") for obj in plan.objects()}
    found |= {chart.release: chart.values for chart in plan.charts()}
    return found | {one.name: one.inputs for one in plan.aws_resources()}


def snapshot(patch=None, **pool):
    plan = render_platform(spec({"pools": {"h100": pool}} | (patch or {})), {})
    return Snapshot.of(plan.objects(), plan.charts())


def rooms(patch=None, **pool):
    return {one.name: one.room for one in snapshot(patch, **pool).pools["h100"].machines}


def bought_as(plan, pool="h100"):
    requirements = plan[f"NodePool/{pool}"]["template"]["spec"]["requirements"]
    return next(one["values"] for one in requirements if one["key"].endswith("capacity-type"))


@pytest.mark.parametrize(
    ("instance_type", "cards"),
    [("p5.48xlarge", range(32)), ("g5.12xlarge", [0]), ("p6-b300.48xlarge", range(1, 17))],
)
def test_each_card_gets_an_interface_that_takes_no_address(instance_type, cards):
    primary, *others = rendered(instanceTypes=[instance_type])["EC2NodeClass/h100"][
        "networkInterfaces"
    ]
    assert primary == {"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"}
    assert [one["networkCardIndex"] for one in others] == list(cards)
    assert {one["interfaceType"] for one in others} == {"efa-only"}


def test_a_first_card_with_one_slot_attaches_efa_on_request():
    pool = {"instanceTypes": ["hpc6id.32xlarge"]}
    assert "networkInterfaces" not in rendered(**pool)["EC2NodeClass/h100"]
    assert rooms(**pool)["hpc6id.32xlarge"][EFA] == 2000


@pytest.mark.parametrize(
    ("instance_type", "slots", "launches"),
    [
        ("hpc6id.32xlarge", [(0, 1)], False),
        ("hpc6id.32xlarge", [(1, 0)], True),
        ("hpc7a.96xlarge", [(0, 1), (1, 0)], True),
        ("hpc7a.96xlarge", [(2, 0)], False),
        ("i8ge.48xlarge", [(0, 1), (1, 0)], False),
    ],
)
def test_interfaces_that_a_type_cannot_take_are_found(instance_type, slots, launches):
    keys = ("networkCardIndex", "deviceIndex", "interfaceType")
    listed = [(0, 0, "interface"), *((*slot, "efa-only") for slot in slots)]
    patch = {"spec": {"networkInterfaces": [dict(zip(keys, one, strict=True)) for one in listed]}}
    pool = snapshot({"overrides": {"EC2NodeClass/h100": patch}}, instanceTypes=[instance_type])
    assert ("gang-pool-has-no-machine" not in {one.rule for one in run_rules(pool)}) == launches


def test_a_type_that_takes_no_cluster_placement_group_gets_none():
    plan = rendered(instanceTypes=["vt1.24xlarge"])
    assert "placementGroupSelector" not in plan["EC2NodeClass/h100"]


@pytest.mark.parametrize(
    ("types", "policy", "scratch_gib"),
    [
        (["d2.xlarge"], None, 179),
        (["m3.xlarge"], None, 179),
        (["m6i.xlarge"], "RAID0", 179),
        (["d2.xlarge", "i3.xlarge"], "RAID0", 179),
        (["m3.xlarge", "i3.xlarge"], "RAID0", 66),
    ],
)
def test_disks_that_are_not_nvme_hold_no_scratch_data(types, policy, scratch_gib):
    pool = {"instanceTypes": types, "efa": False}
    assert rendered(**pool)["EC2NodeClass/h100"].get("instanceStorePolicy") == policy
    assert rooms(**pool)[types[0]][STORAGE] // GIB == scratch_gib


def test_a_larger_root_volume_is_no_fix_where_scratch_data_is_on_local_disks():
    with pytest.raises(RefusedError, match=r"fix: ask for at most \S+ of \S+ in each pod\n"):
        prepared(pytorch_job(requests={STORAGE: "30Ti"}))


def test_another_reservation_changes_nothing_that_karpenter_hashes():
    later = BLOCK | {"id": "cr-0b"}
    one, two = rendered(reservation=BLOCK), rendered(reservation=BLOCK, reservations=[later])
    assert two == rendered(reservations=[BLOCK, later])
    key = "capacityReservationSelectorTerms"
    assert two["EC2NodeClass/h100"] == one["EC2NodeClass/h100"] | {
        key: [{"id": "cr-0a"}, {"id": "cr-0b"}]
    }
    assert two["NodePool/h100"] == one["NodePool/h100"]


def test_efa_group_allows_all_from_and_to_itself_and_only_efa_nodes_get_it():
    plan = rendered()
    for way in ("ingress", "egress"):
        rule = plan[f"efa-h100-{way}"]
        assert (rule["ipProtocol"], rule["referencedSecurityGroupId"]) == (
            "-1",
            rule["securityGroupId"],
        )
    counts = [
        len(plan[f"EC2NodeClass/{n}"]["securityGroupSelectorTerms"])
        for n in ("h100", "h100-helpers", "cpu")
    ]
    assert counts == [2, 1, 1]


def test_an_older_karpenter_and_unlike_types_attach_efa_on_request():
    old = rendered({"karpenter": {"version": "1.6.0"}})
    assert not old["EC2NodeClass/h100"].keys() & {"networkInterfaces", "placementGroupSelector"}
    assert "efa-h100-placement" not in old
    mixed = rendered(instanceTypes=MIXED)
    assert "networkInterfaces" not in mixed["EC2NodeClass/h100"]


@pytest.mark.parametrize(
    ("pool", "types", "group"),
    [
        ({}, ["on-demand"], "ml-prod-h100-us-west-2a"),
        ({"capacityTypes": ["spot"], "placementGroup": False}, ["spot"], None),
        ({"reservation": "cr-0a"}, ["reserved", "on-demand"], None),
        (
            {"reservation": "cr-0a", "capacityTypes": ["reserved"], "placementGroup": "theirs"},
            ["reserved"],
            "theirs",
        ),
        ({"reservation": BLOCK}, ["reserved"], None),
        ({"reservations": ["cr-0a"]}, ["reserved", "on-demand"], None),
        ({"reservations": [BLOCK]}, ["reserved"], None),
    ],
)
def test_how_nodes_are_bought_and_placed(pool, types, group):
    plan = rendered(**pool)
    own = plan["EC2NodeClass/h100"]
    assert (bought_as(plan), bought_as(plan, "h100-helpers")) == (types, ["on-demand"])
    assert own.get("placementGroupSelector", {}).get("name") == group
    assert own.get("capacityReservationSelectorTerms") == (
        [{"id": "cr-0a"}] if "reserved" in types else None
    )
    assert ("efa-h100-placement" in plan) == (pool == {})


def test_an_override_that_places_the_nodes_gets_no_second_group():
    patch = {"spec": {"placementGroupSelector": {"id": "pg-0a"}}}
    plan = rendered({"overrides": {"EC2NodeClass/h100": patch}})
    assert plan["EC2NodeClass/h100"]["placementGroupSelector"] == {"id": "pg-0a"}
    assert "efa-h100-placement" not in plan


def test_a_volume_named_shm_is_not_shared_memory():
    job = prepared(pytorch_job(1), spec({"teams": {"research": {"volumes": {"shm": FSX}}}}))
    assert len({mount["name"] for mount in container(job)["volumeMounts"]}) == 2


def test_karpenter_gets_the_gates_that_the_pools_need():
    def gates(patch=INSTALL, **pool):
        return rendered(patch, **pool)["karpenter"]["settings"].get("featureGates")

    assert gates(efa=False) is None
    assert gates(reservation=BLOCK) == {"nodeOverlay": True, "reservedCapacity": True}
    declined = {"karpenter": INSTALL["karpenter"] | {"featureGates": {"nodeOverlay": False}}}
    assert gates(declined) == {"nodeOverlay": False}
    assert "NodeOverlay/h100" not in rendered(declined)


def test_karpenters_values_exist_in_its_chart():
    def unknown(ours, defaults):
        for key, value in ours.items():
            if key not in defaults:
                yield key
            elif isinstance(value, dict) and defaults[key] and key != "nodeSelector":
                yield from unknown(value, defaults[key])

    defaults = yaml.safe_load(upstream.chart_values("karpenter"))
    assert list(unknown(rendered(CREATE, reservation=BLOCK)["karpenter"], defaults)) == []


def test_the_image_is_only_ever_the_users():
    plan = rendered(CREATE | {"ami": "al2023@v20250101"}, ami="al2023@v20250202")
    aliases = {
        n: plan[f"EC2NodeClass/{n}"]["amiSelectorTerms"] for n in ("h100", "h100-helpers", "cpu")
    }
    assert [terms[0]["alias"][-4:] for terms in aliases.values()] == ["0202", "0202", "0101"]
    assert "releaseVersion" not in plan["system-nodes"]


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        ({"maxNodes": 100}, "may need 9600 addresses"),
        ({"zone": "us-west-2-lax-1a"}, "no subnet in"),
    ],
)
def test_a_pool_that_the_new_vpc_cannot_hold_is_refused(pool, message):
    with pytest.raises(InputError, match=message):
        rendered(CREATE, **pool)


def test_volumes_are_never_deleted_and_bring_their_drivers():
    plan = rendered(CREATE | {"teams": {"vision": DATA}})
    for name in DATA["volumes"]:
        volume = plan[f"PersistentVolume/batchml.vision.{name}"]
        assert volume["persistentVolumeReclaimPolicy"] == "Retain"
        assert volume["claimRef"] == {"namespace": "vision", "name": name}
    assert {"aws-fsx-csi-driver", "aws-mountpoint-s3-csi-driver"} <= plan.keys()
    assert "runs/a/*" in plan["team-vision-policy"]["policy"]
    assert "team-research-role" not in plan


def test_any_user_can_write_to_a_bucket_and_only_its_options_say_so():
    def volume(**keys):
        plan = rendered({"teams": {"vision": {"volumes": {"runs": keys}}}})
        return plan["PersistentVolume/batchml.vision.runs"]

    written, fast = volume(s3="runs"), volume(s3="runs", throughputGbps=100)
    assert {"allow-other", "dir-mode 0777", "file-mode 0666"} <= set(written["mountOptions"])
    assert fast == written | {
        "mountOptions": [*written["mountOptions"], "maximum-throughput-gbps 100"]
    }
    assert volume(s3={"name": "runs", "access": "read"})["mountOptions"] == ["allow-other"]
    # Any change here would replace the volumes of stacks that are deployed.
    attributes = {"bucketName": "runs", "authenticationSource": "pod"}
    assert written["csi"] == {
        "driver": "s3.csi.aws.com",
        "volumeHandle": "batchml.vision.runs",
        "volumeAttributes": attributes | {"stsRegion": REGION.stand_in},
    }


def test_metrics_run_on_our_gpu_nodes_and_take_their_room():
    metrics = {"gpuMetrics": True, "devicePlugins": "existing"}
    plan = rendered(metrics)
    assert (
        plan["batchml-dcgm-exporter"]["affinity"]
        == rendered()["batchml-nvidia-device-plugin"]["affinity"]
    )
    assert "batchml-nvidia-device-plugin" not in plan
    largest = pytorch_job(requests={"cpu": "191200m"})
    prepared(largest)
    with pytest.raises(RefusedError, match="gang-pod-fits-node"):
        prepared(largest, spec(metrics))


def with_hugepages(limits=None, amount="5120Mi", pods=2):
    job = pytorch_job(pods, requests={"cpu": "4", PAGES: amount})
    for pod in templates(job):
        pod["spec"]["containers"][0]["resources"]["limits"] |= {PAGES: amount, **(limits or {})}
    return job


def test_hugepages_need_the_overlay():
    job = with_hugepages()
    with pytest.raises(RefusedError, match=r"karpenter\.featureGates\.nodeOverlay"):
        prepared(job)
    prepared(job, spec(INSTALL))


@pytest.mark.parametrize("karpenter", [INSTALL, {}], ids=["announced", "unannounced"])
def test_hugepages_come_out_of_memory(karpenter):
    plain, efa = (rooms(karpenter, efa=on)["p5.48xlarge"][MEMORY] for on in (False, True))
    fewer_pods = 49 * 11 * MIB
    assert plain + fewer_pods - efa == 42242 * MIB


@pytest.mark.parametrize("types", [["p5.48xlarge"], ["p4d.24xlarge", "p5.48xlarge"]])
def test_a_gang_may_ask_for_all_the_hugepages_of_its_quota(types):
    platform = spec(INSTALL | {"pools": {"h100": {"instanceTypes": types}}})
    prepared(with_hugepages(amount="42242Mi", pods=12), platform)
    with pytest.raises(RefusedError, match="gang-pod-fits-node"):
        prepared(with_hugepages(amount="42244Mi"), platform)


def test_each_type_of_a_pool_has_its_own_hugepages():
    expected = {"p5.48xlarge": "42242Mi", "p4d.24xlarge": "21122Mi", "p4de.24xlarge": "21122Mi"}
    types = {"instanceTypes": list(expected)}
    seen = {name: f"{room[PAGES] // MIB}Mi" for name, room in rooms(INSTALL, **types).items()}
    assert seen == expected

    platform = spec(INSTALL | {"pools": {"h100": types}})
    plan = for_sandbox(render_platform(platform, {}), platform.pools, Path())
    (fake,) = (one for one in plan.objects() if reference(one) == "KWOKNodeClass/h100")
    machines = json.loads(fake["metadata"]["annotations"][labels.SANDBOX_MACHINES])
    assert {one["name"]: one["resources"][PAGES] for one in machines} == expected


@pytest.mark.parametrize(
    ("types", "devices", "warns"),
    [(["p5.48xlarge"], 0, False), (MIXED, 0, True), (MIXED, 16, False)],
)
def test_a_node_that_is_launched_without_efa_has_no_hugepages(types, devices, warns):
    job = with_hugepages({EFA: devices})
    team = view(spec(INSTALL | {"pools": {"h100": {"instanceTypes": types}}}))
    (option,) = team.options(job, kind_of(job))
    assert ("hugepages-need-overlay" in {one.rule for one in option.findings}) == warns


def container(job, role=0):
    return templates(job)[role]["spec"]["containers"][0]


@pytest.mark.parametrize(("gpus", "devices"), [(8, 32), (4, 16), (1, 4)])
def test_prepare_gives_each_pod_its_share_of_efa_and_shared_memory(gpus, devices):
    job = prepared(pytorch_job(gpus=gpus))
    resources = container(job)["resources"]
    assert resources["requests"][EFA] == resources["limits"][EFA] == devices
    (mount,) = container(job)["volumeMounts"]
    assert mount["mountPath"] == "/dev/shm"
    assert templates(job)[0]["spec"]["volumes"] == [
        {"name": mount["name"], "emptyDir": {"medium": "Memory"}}
    ]
    assert prepared(job) == job


def test_prepare_adds_no_efa_that_would_cost_a_node_or_that_the_pool_lacks():
    one_device = spec({"pools": {"h100": {"instanceTypes": ["g5.12xlarge"]}}})
    assert EFA not in container(prepared(pytorch_job(gpus=2), one_device))["resources"]["limits"]
    plain = container(prepared(pytorch_job(), spec({"pools": {"h100": {"efa": False}}})))
    assert EFA not in plain["resources"]["limits"]


@pytest.mark.parametrize("asked", [0, 2])
def test_prepare_keeps_what_the_job_asks_for_itself(asked):
    job = pytorch_job(1, volumes=[{"name": "own", "hostPath": {"path": "/dev/shm"}}])
    container(job)["resources"]["limits"][EFA] = asked
    container(job)["volumeMounts"] = [{"name": "own", "mountPath": "/dev/shm/"}]
    after = prepared(job)
    assert container(after)["resources"]["limits"][EFA] == asked
    assert templates(after)[0]["spec"]["volumes"] == templates(job)[0]["spec"]["volumes"]


def test_prepare_gives_the_teams_role_and_mounts_a_bucket_only_with_it():
    roles = {"Launcher": (1, template(0)), "Worker": (2, template())}
    platform = spec({"teams": {"research": DATA}})
    job = prepared(kubeflow_job("MPIJob", roles), platform)
    accounts = [pod["spec"].get("serviceAccountName") for pod in templates(job)]
    assert accounts == [None, "batchml-jobs"]
    mounted = [{m["mountPath"] for m in container(job, role)["volumeMounts"]} for role in (0, 1)]
    assert mounted == [{"/mnt/scratch"}, {"/mnt/scratch", "/mnt/runs", "/dev/shm"}]
    assert prepared(job, platform) == job
    own = prepared(pytorch_job(serviceAccountName="own"), platform)
    assert templates(own)[0]["spec"]["serviceAccountName"] == "own"
