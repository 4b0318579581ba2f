"""What the components register, under Pulumi's mocks."""

import pulumi
import pytest
from pulumi.resource import DependencyResource

import pulumi_batchml
from pulumi_batchml import (
    BatchPlatform,
    DevicePlugins,
    GangGuard,
    GangJob,
    GangPool,
    GangScheduler,
    GuardSpec,
    JobOperator,
    OperatorSpec,
    PoolSpec,
    SchedulerSpec,
    Team,
    TeamSpec,
)
from pulumi_batchml.components import plugin
from tests.support.builders import config, spec
from tests.support.mocks import Recorder
from tests.support.paths import EXAMPLES

H100 = PoolSpec(instance_types=["p5.48xlarge"], max_nodes=4, ami="al2023@v20260724")
NO_OPERATOR = {"operators": []}


def test_platform_registers_an_eks_cluster_in_order():
    made = Recorder().run(lambda: BatchPlatform("ml", spec()))
    release = made.inputs["Release", "ml-scheduler:volcano"]
    assert (release["name"], release["version"]) == ("volcano", "1.15.1")
    assert made.inputs["EC2NodeClass", "ml-h100:h100"]["spec"]["role"] == "ml-prod-node"
    assert all(
        made.waits_for(*pair)
        for pair in [
            (("NodePool", "ml-h100:h100"), ("EC2NodeClass", "ml-h100:h100")),
            (
                ("GangPool", "ml-h100"),
                ("Release", "ml-device-plugins:batchml-nvidia-device-plugin"),
            ),
            (("JobOperator", "ml-training"), ("Release", "ml-scheduler:volcano")),
            (("Team", "ml-vision"), ("MutatingWebhookConfiguration", "ml-guard:batchml-guard")),
            (("Team", "ml-vision"), ("NodePool", "ml-h100:h100")),
            (("Namespace", "ml-vision:vision"), ("Queue", "ml-vision:vision-h100")),
        ]
    )
    kubernetes = [r for r in made.requests.values() if r.type.startswith("kubernetes:")]
    assert all("pulumi:providers:kubernetes::ml::" in request.provider for request in kubernetes)


def test_kubeconfig_argument_is_the_cluster_that_is_deployed_to():
    made = Recorder().run(lambda: BatchPlatform("ml", spec(NO_OPERATOR), kubeconfig="theirs"))
    assert made.inputs["kubernetes", "ml"]["kubeconfig"] == "theirs"


def test_callers_provider_reaches_every_child():
    import pulumi_kubernetes

    def program():
        options = pulumi.ResourceOptions(providers=[pulumi_kubernetes.Provider("theirs")])
        BatchPlatform("ml", spec(NO_OPERATOR), opts=options)

    requests = Recorder().run(program).requests.values()
    providers = {request.provider for request in requests if request.type.startswith("kubernetes:")}
    assert [provider.rpartition("::")[2] for provider in providers] == ["theirs-id"]


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (
            lambda: BatchPlatform(
                "ml", spec({"teams": {"vision": {"jobs": [str(EXAMPLES / "cannot-run")]}}})
            ),
            "gang-fits-queue",
        ),
        (lambda: GangPool("H100", H100, node_class="x"), "not a DNS label"),
        (lambda: GangPool("h100", H100, cluster_name="x"), "give node_role"),
        (lambda: Team("a", TeamSpec(quota={"h100": 5}), pools={"h100": H100}), "promise 5 nodes"),
        (
            lambda: Team(
                "a",
                TeamSpec(quota={"h100": 3}, jobs=[str(EXAMPLES / "jobs")]),
                pools={"h100": H100},
            ),
            "gang-fits-queue",
        ),
        (
            lambda: Team("a", TeamSpec(quota={"h100": {"gpus": 4}}), pools={"h100": H100}),
            "give guard",
        ),
        (lambda: JobOperator("training", OperatorSpec(source="absent")), "cannot take"),
        (lambda: plugin.GangPool("a", {"instance_types": ["p5"], "max_nodes": 1.0}), "no instance"),
    ],
)
def test_faults_are_refused_before_anything_is_registered(program, message):
    recorder = Recorder()
    with pytest.raises(pulumi.RunError, match=message):
        recorder.run(program)
    assert [kind for kind, _ in recorder.requests] in ([], ["Stack"])


def test_each_part_stands_alone_and_takes_outputs():
    def program():
        role = pulumi.Output.from_input("made-elsewhere")
        pool = GangPool("h100", H100, cluster_name="ml", node_role=role)
        GangPool("a10", H100, node_class=pulumi.Output.from_input("existing"))
        team = Team("research", TeamSpec(quota={"h100": 4}), pools=[pool])
        GangScheduler("volcano", priorities={"high": 10})
        DevicePlugins("plugins", pools=[pool])
        GangGuard("guard", pools=[pool], teams=[team])

    made = Recorder().run(program)
    assert made.inputs["EC2NodeClass", "h100:h100"]["spec"]["role"] == "made-elsewhere"
    assert ("EC2NodeClass", "a10:a10") not in made.inputs
    node = made.inputs["NodePool", "a10:a10"]["spec"]["template"]["spec"]
    assert node["nodeClassRef"]["name"] == "existing"
    assert made.waits_for(("Team", "research"), ("NodePool", "h100:h100"))
    assert made.inputs["PriorityClass", "volcano:high"]["preemptionPolicy"] == "Never"
    policy = made.inputs["ValidatingAdmissionPolicy", "guard:batchml-outsider-groups"]
    assert "research-h100" in policy["spec"]["validations"][0]["expression"]


def test_plugin_builds_the_same_objects_from_plain_arguments():
    pools = {"h100": H100.as_config() | {"maxNodes": 4.0}}

    def through_plugin():
        args = {
            "instance_types": ["p5.48xlarge"],
            "max_nodes": 4.0,
            "zone": None,
            "node_class": "x",
        }
        plugin.GangPool("h100", args | {"ami": H100.ami})
        plugin.Team("a", {"quota": {"h100": 4.0}, "pools": pools, "operators": ["training"]})
        plugin.GangScheduler("s", {"priorities": {"high": 10.0}})
        plugin.DevicePlugins("d", {"pools": pools})
        plugin.JobOperator("o", {"mode": "existing"})

    def directly():
        GangPool("h100", H100, node_class="x")
        Team("a", TeamSpec(quota={"h100": 4}), pools={"h100": H100})
        GangScheduler("s", priorities={"high": 10})
        DevicePlugins("d", pools={"h100": H100})
        JobOperator("o", OperatorSpec(mode="existing"))

    assert Recorder().run(through_plugin).inputs == Recorder().run(directly).inputs

    made = Recorder().run(lambda: plugin.BatchPlatform("ml", {"spec": config(NO_OPERATOR)}))
    assert ("Queue", "ml-vision:vision-h100") in made.inputs
    made = Recorder().run(lambda: plugin.GangGuard("g", {"port": 8443.0, "scheduler": "volcano"}))
    assert made.inputs["Service", "g:batchml-guard"]["spec"]["ports"][0]["targetPort"] == 8443


def test_a_new_cluster_is_built_as_the_plugins_host_calls_for_it():
    """Its parent is only a URN, and its numbers are floats."""
    new = {"cluster": {"mode": "create"}, "karpenter": None}
    given = config(NO_OPERATOR | new | {"overrides": {"Release/karpenter": {"replicas": 2.0}}})

    def program():
        parent = DependencyResource("urn:pulumi:stack::project::pulumi:pulumi:Stack::project-stack")
        plugin.BatchPlatform(
            "ml", {"spec": given}, pulumi.ResourceOptions(parent=parent, protect=False)
        )

    assert Recorder().run(program).of("Cluster")


def test_every_public_name_imports():
    assert sorted(pulumi_batchml._MODULES) == sorted(pulumi_batchml.__all__)
    assert all(getattr(pulumi_batchml, name).__name__ == name for name in pulumi_batchml.__all__)


def test_a_gap_in_the_promise_is_a_warning_in_the_preview(monkeypatch):
    said = []
    monkeypatch.setattr(pulumi.log, "warn", lambda text, *_: said.append(text))
    for scheduler in ("volcano", "kai", "coscheduling", "yunikorn"):
        platform = spec(NO_OPERATOR | {"scheduler": scheduler, "isolation": "none"})
        Recorder(preview=True).run(lambda platform=platform: BatchPlatform("ml", platform))
    Recorder().run(lambda: GangScheduler("kai", SchedulerSpec(name="kai", mode="existing")))
    assert [text.split(",")[0] for text in said] == [
        "KAI may evict gangs",
    ]


def test_on_yunikorn_the_reconciler_runs_though_it_is_turned_off_and_says_so(monkeypatch):
    said = []
    monkeypatch.setattr(pulumi.log, "warn", lambda text, *_: said.append(text))
    off, scheduler = GuardSpec(reconciler=False), SchedulerSpec(name="yunikorn")
    made = Recorder().run(lambda: GangGuard("guard", off, scheduler=scheduler))
    assert "batchml-reconciler" in made.of("Deployment")
    assert ["runs anyway" in text for text in said] == [True]


@pytest.mark.parametrize("name", ["volcano", "kai", "coscheduling"])
def test_parts_that_stand_alone_take_a_train_job(name):
    scheduler, trainer = SchedulerSpec(name=name), OperatorSpec(name="trainer")
    shared = {"scheduler": scheduler, "priorities": {"urgent": 1}}

    def program():
        JobOperator("trainer", trainer, **shared)
        quota = TeamSpec(quota={"h100": 4})
        team = Team("research", quota, pools={"h100": H100}, operators=[trainer], **shared)
        GangJob("tune", EXAMPLES / "trainer-jobs/torch.yaml", team=team, priority="urgent")

    made = Recorder().run(program)
    (job,) = made.of("TrainJob").values()
    assert job["spec"]["runtimeRef"]["name"] in made.of("ClusterTrainingRuntime")
