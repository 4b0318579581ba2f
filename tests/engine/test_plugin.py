import json

from pulumi_batchml import GuardSpec, KarpenterSpec, OperatorSpec, PoolSpec, SchedulerSpec, TeamSpec
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.programs import control_plane_programs
from tests.support.paths import ROOT

SPECS = {
    "BatchPlatform": None,
    "DevicePlugins": None,
    "Federation": None,
    "GangGuard": GuardSpec,
    "GangJob": None,
    "GangPool": PoolSpec,
    "GangScheduler": SchedulerSpec,
    "JobOperator": OperatorSpec,
    "KarmadaInterpreters": None,
    "Karpenter": KarpenterSpec,
    "Team": TeamSpec,
}


def test_schema_lists_the_components_with_documented_arguments(tmp_path):
    engine = Engine(SandboxHome(tmp_path), control_plane_programs())
    result = engine.run(["package", "get-schema", "./components"], ROOT)
    assert result.exit_code == 0, result.output
    resources = json.loads(result.output[result.output.index("{") :])["resources"]

    assert set(resources) == {f"batchml:index:{name}" for name in SPECS}
    for name, model in SPECS.items():
        component = resources[f"batchml:index:{name}"]
        arguments = component["inputProperties"]
        assert component["description"]
        assert all(argument["description"] for argument in arguments.values())
        assert not model or {field.alias for field in model.model_fields.values()} <= set(arguments)
    assert resources["batchml:index:GangPool"]["requiredInputs"] == ["instanceTypes", "maxNodes"]
