"""Outputs in specs, and the outputs of a platform, under Pulumi's mocks."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace

import pulumi
import pulumi_kubernetes
import pytest
from google.protobuf import json_format
from pulumi.runtime import rpc

import pulumi_batchml
from pulumi_batchml import (
    BatchPlatform,
    FsxSpec,
    GangPool,
    Karpenter,
    KarpenterSpec,
    PlatformSpec,
    PoolSpec,
    Team,
    TeamSpec,
    VolumeSpec,
)
from pulumi_batchml.components import state
from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.errors import InputError
from pulumi_batchml.spec.base import Spec
from pulumi_batchml.spec.outputs import holds_output
from tests.support.builders import config
from tests.support.mocks import ACCOUNT, Cloud, Recorder
from tests.support.paths import EXAMPLES

ROLE, ADMIN = (f"arn:aws:iam::{ACCOUNT}:role/{name}" for name in ("research", "ops/admin"))
KEY = f"arn:aws:kms:us-west-2:{ACCOUNT}:key/0a1b"
# Long enough that the names made from it are cut and hashed.
CLUSTER = "ml-" + "long" * 20
SMALL = {"operators": [], "guard": {"reconciler": False}, "pools": {"cpu": None}}
NEW = {"cluster": {"mode": "create"}, "karpenter": None}
SOURCE = "test:index:Source"


def plain(value):
    return value


class Sources:
    """Gives each value as the output of a resource of its own, which a first preview lacks."""

    def __init__(self, is_secret=False):
        self.is_secret, self.values = is_secret, []

    def __call__(self, value):
        self.values.append(value)
        made = pulumi.CustomResource(SOURCE, f"source-{len(self.values)}").id.apply(lambda _: value)
        return pulumi.Output.secret(made) if self.is_secret else made

    def key(self, value):
        return "Source", f"source-{self.values.index(value) + 1}"


def platform_config(*patches):
    whole = config(SMALL)
    for patch in patches:
        whole = merge_patch(whole, patch)
    return whole


def platform(*patches, **arguments):
    return BatchPlatform("ml", PlatformSpec.model_validate(platform_config(*patches)), **arguments)


def team(given):
    return {
        "groups": ["people", given(ROLE)],
        "buckets": [given("s3://ml-data/runs"), {"name": given("ml-logs"), "prefix": given("a")}],
        "volumes": {
            "scratch": {"fsx": {"id": given("fs-0a1b"), "mountName": given("abcd1234")}},
            "whole": {"s3": given("ml-whole")},
            "part": {"s3": given("ml-part/in")},
        },
    }


def on_any_cluster(given):
    disk = {"volumeSize": "200Gi", "kmsKeyID": given(KEY)}
    return {
        "cluster": {"name": given(CLUSTER), "admins": [given(ADMIN), given(ROLE)]},
        "tags": {"owner": given("ml-owner")},
        "pools": {"h100": {"reservation": given("cr-0a"), "placementGroup": given("ml-group")}},
        "teams": {"research": team(given), "vision": {"groups": [given(ROLE)]}},
        "overrides": {
            "EC2NodeClass/h100": {
                "spec": {"blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": disk}]}
            }
        },
    }


def existing(given):
    own = {
        "cluster": {
            "subnets": given(["subnet-0b", "subnet-0a"]),
            "securityGroups": [given("sg-0a"), "sg-0b"],
            "efaSecurityGroup": given("sg-0efa"),
        },
        "karpenter": {"mode": "install", "nodeRole": given("ml-nodes")},
    }
    return platform(on_any_cluster(given), own)


def created(given):
    logs = {"overrides": {"Aws/logs": {"kmsKeyId": given(KEY)}}}
    return platform(NEW, on_any_cluster(given), logs)


def part_by_part(given):
    reservations = [given("cr-0a"), {"id": given("cr-0b")}]
    h100 = platform_config()["pools"]["h100"] | {"ami": "al2023@v20260724"}
    spec = PoolSpec(**h100, reservations=reservations, placement_group=given("ml-group"))
    name, own = given(CLUSTER), KarpenterSpec(node_role=given("ml-nodes"))
    karpenter = Karpenter("karpenter", own, cluster_name=name, pools={"h100": spec})
    pool = GangPool("h100", spec, karpenter=karpenter)
    Team("research", TeamSpec(quota={"h100": 4}, **team(given)), pools=[pool], cluster_name=name)


PROGRAMS = [existing, created, part_by_part]


def sent(made):
    """Each resource's inputs, less the guard's, whose certificates differ from run to run."""
    return {
        key: made.wire(key)
        for key, request in made.requests.items()
        if request.custom and request.type != SOURCE and not key[1].startswith("ml-guard")
    }


@pytest.mark.parametrize("program", PROGRAMS)
def test_outputs_deploy_what_plain_values_do(program):
    late, direct = (Recorder().run(lambda given=one: program(given)) for one in (Sources(), plain))
    assert sent(late) == sent(direct)
    assert {urn for urn in late.urns if SOURCE not in urn} == set(direct.urns)
    assert not any(holds_output(late.wire(key)) for key in late.requests)


def test_each_resource_depends_on_the_outputs_that_it_holds():
    given = Sources()
    made = Recorder().run(lambda: existing(given))
    entry = ("AccessEntry", f"ml-access:access-{ACCOUNT}-role/ops/admin")
    for key, values in {
        ("PersistentVolume", "ml-research:batchml.research.scratch"): ["fs-0a1b", "abcd1234"],
        ("RolePolicy", "ml-research:team-research-policy"): ["s3://ml-data/runs", "ml-logs"],
        ("EC2NodeClass", "ml-h100:h100"): ["cr-0a", KEY, "sg-0a", ["subnet-0b", "subnet-0a"]],
        ("kubernetes", "ml"): [CLUSTER],
        entry: [ADMIN],
    }.items():
        assert {given.key(value) for value in values} <= made.direct_dependencies(key)
    assert entry in made.before(("kubernetes", "ml"))
    assert not made.waits_for(("NodePool", "ml-h100:h100"), given.key("fs-0a1b"))


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_first_preview_lists_every_resource(program):
    def kinds(given):
        made = Recorder(preview=True).run(lambda: program(given))
        return made, {key for key in sent(made) if not key[0].startswith("Access")}

    (late, late_keys), (_, keys) = kinds(Sources()), kinds(plain)
    assert late_keys == keys
    assert late.of("AccessEntry")
    assert not any(holds_output(late.wire(key)) for key in late.requests)
    # What the policy packs judge is still there to be seen.
    (pool,) = (late.wire(key) for key in keys if key[0] == "NodePool" and key[1].endswith(":h100"))
    assert pool["spec"]["limits"] == {"nvidia.com/gpu": "128"}


def test_a_first_preview_still_refuses_a_job_that_cannot_run():
    jobs = {
        "operators": ["training"],
        "teams": {"vision": {"jobs": [str(EXAMPLES / "cannot-run")]}},
    }
    with pytest.raises(pulumi.RunError, match="gang-fits-queue"):
        Recorder(preview=True).run(lambda: platform(on_any_cluster(Sources()), jobs))


def in_the_clear(value):
    if isinstance(value, dict):
        is_secret = value.get(rpc._special_sig_key) == rpc._special_secret_sig
        return None if is_secret else {key: in_the_clear(one) for key, one in value.items()}
    return [*map(in_the_clear, value)] if isinstance(value, list) else value


class NamesItself(Cloud):
    """The usual one would make an ARN of a secret name."""

    def _outputs(self, args):
        return super()._outputs(SimpleNamespace(typ=args.typ, inputs=args.inputs | {"name": "own"}))


@pytest.mark.parametrize("program", PROGRAMS)
def test_secrets_stay_secret(program):
    def shown(given):
        requests = Recorder(cloud=NamesItself).run(lambda: program(given)).requests.values()
        return json.dumps(
            [(r.name, in_the_clear(json_format.MessageToDict(r.object))) for r in requests]
        )

    words = ["cr-0a", "fs-0a1b", "abcd1234", "ml-data", "ml-whole", "role/research", "longlong"]
    as_secrets, as_outputs = shown(Sources(is_secret=True)), shown(Sources())
    assert [word for word in words if word in as_secrets] == []
    assert [word for word in words if word in as_outputs] == words


def research(**keys):
    return {"teams": {"research": keys}}


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (lambda given: research(buckets=[given("*")]), "teams.research.buckets[0].name: '*' is"),
        (lambda given: research(groups=[given("people")]), "groups[0]: 'people' is not the ARN"),
        (
            lambda given: research(buckets=[{"name": "ml-data", "prefix": given("")}]),
            "buckets[0].prefix: its Output is empty",
        ),
        (lambda given: {"cluster": {"subnets": given([])}}, "cluster.subnets: its Output is empty"),
        (lambda given: {"cluster": {"subnets": given(["a"])}}, "cluster.subnets[0]: 'a' is not"),
        (lambda given: {"cluster": {"name": given(7)}}, "cluster.name: 7"),
        (
            lambda given: {"pools": {"h100": {"reservations": [given("cr-0a"), "cr-0a"]}}},
            "pools.h100.reservations[1]: cr-0a is named twice",
        ),
    ],
)
def test_a_wrong_value_is_refused_by_its_key_before_anything_is_made(patch, message):
    made = Recorder()
    with pytest.raises(pulumi.RunError, match=re.escape(message)):
        made.run(lambda: platform(patch(Sources())))
    assert {kind for kind, _ in made.requests} <= {"Stack", "Source"}


def test_a_known_value_is_checked_in_a_preview_beside_an_unknown_one():
    def program():
        fsx = FsxSpec(id=pulumi.Output.secret("hush-hush"), mount_name=Sources()("abcd1234"))
        Team("a", TeamSpec(volumes={"scratch": VolumeSpec(fsx=fsx)}), pools={})

    with pytest.raises(pulumi.RunError) as raised:
        Recorder(preview=True).run(program)
    assert "Team a.volumes.scratch.fsx.id: [secret] is not a file system's id" in str(raised.value)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda out: platform({"pools": {"h100": {"maxNodes": out}}}),
            "PlatformSpec.pools.h100.maxNodes: is an Output, but the checks need it",
        ),
        (lambda out: platform({"teams": {out: {}}}), "PlatformSpec.teams: has an Output as a name"),
        (lambda out: TeamSpec(buckets=out), "fix: give a plain list, any entry of which may be"),
        (lambda out: TeamSpec().model_copy(update={"quota": out}), "TeamSpec.quota: is an Output"),
        (
            lambda out: platform({"overrides": {"NodePool/h100": {"spec": {"weight": out}}}}),
            "overrides.NodePool/h100.spec.weight: is an Output",
        ),
        (
            lambda out: platform({"overrides": {"EC2NodeClass/h100": {"spec": out}}}),
            "overrides.EC2NodeClass/h100.spec: is an Output, and would hide a whole section",
        ),
    ],
)
def test_an_output_where_the_checks_need_a_value_is_refused_by_its_key(build, message):
    with pytest.raises((InputError, pulumi.RunError), match=re.escape(message)):
        Recorder().run(lambda: build(Sources()("x")))


def test_no_key_of_any_spec_answers_an_output_with_a_pydantic_error():
    public = (getattr(pulumi_batchml, name) for name in pulumi_batchml.__all__)
    models = [one for one in public if isinstance(one, type) and issubclass(one, Spec)]
    pool = {"instance_types": ["p5.48xlarge"], "max_nodes": 1, "zone": "us-west-2a"}
    needed = {
        "BucketSpec": {"name": "ml-data"},
        "ClusterSpec": {"name": "ml", "mode": "existing", "kubernetes_version": "1.34"},
        "FsxSpec": {"id": "fs-0a", "mount_name": "a"},
        "PoolSpec": pool,
    }
    taken, refused = set(), {}

    def program():
        for model in models:
            for key in model.model_fields:
                try:
                    model(**needed.get(model.__name__, {}) | {key: pulumi.Output.from_input("x")})
                    taken.add(f"{model.__name__}.{key}")
                except InputError as error:
                    refused[f"{model.__name__}.{key}"] = str(error)

    Recorder().run(program)
    assert all(re.match(rf"{key}: is an Output.*\n  fix: ", text) for key, text in refused.items())
    assert taken == {
        *("BucketSpec.name", "BucketSpec.prefix", "FsxSpec.id", "FsxSpec.mount_name"),
        *("ClusterSpec.name", "ClusterSpec.subnets", "ClusterSpec.security_groups"),
        *("ClusterSpec.efa_security_group", "KarpenterSpec.node_role", "VolumeSpec.s3"),
        *("PoolSpec.placement_group", "PoolSpec.reservation", "ReservationSpec.id"),
    }


def test_a_name_that_is_an_output_cannot_move_the_platform_unasked(monkeypatch):
    before = Recorder().run(platform).state
    monkeypatch.setattr(state, "exported_resources", lambda: before)
    Recorder().run(lambda: platform(cluster_name=Sources()("ml-prod")))
    made = Recorder()
    with pytest.raises(pulumi.RunError, match="deployed as ml-prod, and would become other"):
        made.run(lambda: platform(cluster_name=Sources()("other")))
    assert not any(request.type.startswith("kubernetes:") for request in made.requests.values())


def test_specs_do_not_import_pulumi():
    code = "import sys, pulumi_batchml as b; b.TeamSpec(buckets=['ml-data']); b.PlatformSpec\n"
    subprocess.run([sys.executable, "-c", code + "assert 'pulumi' not in sys.modules"], check=True)


def outputs_of(build, *names):
    """The recorder, and a resource that uses those outputs and the platform's provider."""

    def program():
        built = build()
        inputs = {name: getattr(built, name) for name in names}
        options = pulumi.ResourceOptions(provider=built.provider)
        pulumi.CustomResource("kubernetes:core/v1:User", "user", inputs, options)

    made = Recorder().run(program)
    return made, made.inputs["User", "user"]


ALL = ("cluster_name", "vpc_id", "team_roles", "kubeconfig")


def test_the_outputs_of_a_new_cluster():
    made, values = outputs_of(lambda: platform(NEW, research(buckets=["ml-data"])), *ALL)
    assert values["cluster_name"] == "ml-prod"
    assert values["vpc_id"] == made.of("Subnet")["system-1"]["vpcId"]
    role = made.of("PodIdentityAssociation")["team-research-pods"]["roleArn"]
    assert values["team_roles"] == {"research": role}
    assert values["kubeconfig"] == made.inputs["kubernetes", "ml"]["kubeconfig"]
    request = made.requests["User", "user"]
    assert "pulumi:providers:kubernetes::ml::" in request.provider
    assert any("Addon" in urn for urn in request.propertyDependencies["cluster_name"].urns)


def test_the_outputs_of_an_existing_cluster():
    given = {"cluster": {"efaSecurityGroup": "sg-0a"}}
    made, values = outputs_of(lambda: platform(given, cluster_name=Sources()("theirs")), *ALL)
    assert [values[key] for key in ALL[:3]] == ["theirs", "vpc-0e", {}]
    assert made.wire(("User", "user"))["kubeconfig"]["value"] == ""
    assert "getCluster" in made.calls
    assert "getCluster" not in outputs_of(lambda: platform(given), "cluster_name")[0].calls


def test_a_callers_provider_and_kubeconfig_are_given_back():
    def build():
        theirs = pulumi_kubernetes.Provider("theirs", kubeconfig="with-a-token")
        return platform(opts=pulumi.ResourceOptions(providers=[theirs]))

    made, _ = outputs_of(build, "kubeconfig")
    request = made.requests["User", "user"]
    assert request.provider.endswith("theirs-id")
    assert made.wire(("User", "user"))["kubeconfig"]["value"] == "with-a-token"
    assert "with-a-token" not in str(in_the_clear(json_format.MessageToDict(request.object)))


def test_the_context_is_given_back_beside_the_kubeconfig():
    _, values = outputs_of(lambda: platform({"cluster": {"context": "prod"}}), "context")
    assert values == {"context": "prod"}


@pytest.mark.parametrize(
    ("key", "patch", "path"),
    [
        ("EC2NodeClass/h100", lambda one: {"spec": {"kubelet": {"maxPods": one}}}, "maxPods"),
        (
            "EC2NodeClass/h100",
            lambda one: {"spec": {"amiSelectorTerms": [{"alias": one}]}},
            "alias",
        ),
        (
            "ServiceAccount/batchml-jobs",
            lambda one: {"metadata": {"annotations": one}},
            "annotations",
        ),
    ],
)
def test_an_output_in_an_override_may_hide_nothing_from_the_checks(key, patch, path):
    with pytest.raises(pulumi.RunError, match=f"{path}: is an Output"):
        Recorder().run(lambda: platform({"overrides": {key: patch(Sources()("x"))}}))


def test_a_platforms_parts_are_the_public_components_to_a_transformation():
    seen = {}

    def note(arguments):
        for public in (GangPool, Team):
            if isinstance(arguments.resource, public):
                seen[public] = arguments.type_

    Recorder().run(lambda: platform(opts=pulumi.ResourceOptions(transformations=[note])))
    assert seen == {GangPool: "batchml:index:GangPool", Team: "batchml:index:Team"}
