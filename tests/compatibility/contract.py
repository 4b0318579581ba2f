"""What a program, a script or a stored file can depend on, as one line for each thing.

`./dev pin` adds today's lines to released.txt. None is ever taken out.
"""

import contextlib
import inspect
import json
from dataclasses import fields
from pathlib import Path

import click
from click.testing import CliRunner
from pydantic.alias_generators import to_snake

import pulumi_batchml
from pulumi_batchml import BatchPlatform
from pulumi_batchml.check.rules.registry import BY_ID
from pulumi_batchml.check.settings import CheckSettings
from pulumi_batchml.cli.main import main
from pulumi_batchml.commands.doctor.result import Result, Status
from pulumi_batchml.commands.why.answer import Answer, Cause, JobAhead
from pulumi_batchml.commands.why.diagnose import Diagnosis
from pulumi_batchml.commands.why.formats import as_json as why_as_json
from pulumi_batchml.commands.why.reader import Refusal
from pulumi_batchml.components.plugin.schema import package_schema
from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.description import Description
from pulumi_batchml.integrations.accelerators.nvidia.install import GPU_PRESENT
from pulumi_batchml.integrations.kinds.ray.keys import RUN_OF_RAY_CLUSTER
from pulumi_batchml.integrations.schedulers.yunikorn import keys as yunikorn_keys
from pulumi_batchml.policy.evaluation import PackSettings
from pulumi_batchml.rehearsal.formats import as_json as rehearsal_as_json
from pulumi_batchml.rehearsal.scenario import Scenario
from pulumi_batchml.spec.schema import stack_schema
from pulumi_batchml.spec.stack_file import load_any_stack
from tests.components.test_federation import deployed as federated
from tests.rehearsal.test_command import seeing
from tests.support.builders import spec
from tests.support.mocks import Recorder
from tests.support.paths import EXAMPLES, ROOT
from tests.support.stacks import STACKS
from tools.api_pages import outputs_of

RELEASED = Path(__file__).with_name("released.txt")


def contract():
    parts = (_python, _plugin, _config, _commands, _ids, _json, _urns)
    return {line for part in parts for line in part()}


def _python():
    for name in pulumi_batchml.__all__:
        yield f"name {name}"
        thing = getattr(pulumi_batchml, name)
        if hasattr(thing, "model_rebuild"):  # A spec has its signature once it has been used.
            thing.model_rebuild()
        for index, one in enumerate(inspect.signature(thing).parameters.values()):
            place = f" at {index}" * (one.kind is one.POSITIONAL_OR_KEYWORD)
            yield f"argument {name} {one.name}{place}"
            if one.default is not one.empty:
                yield f"optional {name} {one.name}"
        yield from (f"field {name} {key}" for key in getattr(thing, "model_fields", ()))
        if not name.endswith(("Spec", "Allowance")) and inspect.isclass(thing):
            yield from (f"output {name} {key}" for key in outputs_of(thing))


def _plugin():
    schema = package_schema("0.0.0")
    yield from (f"plugin type {token}" for token in schema["types"])
    for token, own in schema["resources"].items():
        name = token.rpartition(":")[2]
        yield from (f"plugin output {name} {key}" for key in own["properties"])
        for key in own["inputProperties"]:
            yield f"plugin {name}Args {to_snake(key)}"
            if key not in own["requiredInputs"]:
                yield f"plugin optional {name} {key}"


def _config():
    sections = json.loads(stack_schema())["$defs"]
    sections |= {
        model.__name__: model.model_json_schema() for model in (CheckSettings, PackSettings)
    }
    for section, schema in sections.items():
        for key, own in schema["properties"].items():
            yield f"key {section} {key}"
            if key not in schema.get("required", ()):
                yield f"optional key {section} {key}"
            for choice in (one for form in own.get("anyOf", [own]) for one in form.get("enum", ())):
                yield f"value {section} {key} {choice}"


def _commands(command=main, path="batchml"):
    yield f"command {path}"
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            yield from (
                f"flag {path} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts)
            )
        for choice in getattr(parameter.type, "choices", ()):
            yield f"choice {path} {parameter.opts[0]} {choice}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from _commands(command.get_command(context, name), f"{path} {name}")


def _ids():
    yield from (f"rule {name}" for name in BY_ID)
    yield from (f"cause {cause}" for cause in Cause)
    yield from (f"mark {value}" for value in _marks())
    yield from (f"description {one.name}" for one in fields(Description))


def _marks():
    yield from (v for k, v in vars(labels).items() if k.isupper() and isinstance(v, str))
    yield from (
        v for v in vars(yunikorn_keys).values() if isinstance(v, str) and "batchml.io/" in v
    )
    yield from (GPU_PRESENT, RUN_OF_RAY_CLUSTER)


def _json():
    commands = {
        "check": ["check", str(EXAMPLES / "any-cluster")],
        "capacity": ["capacity", "--stack", str(STACKS / "Pulumi.prod.yaml")],
    }
    for name, words in commands.items():
        printed = CliRunner().invoke(main, [*words, "--format=json"]).stdout
        yield from (f"json {name} {path}" for path in _paths(json.loads(printed)))
    for name, printed in {"why": _answer(), "rehearse": _report()}.items():
        yield from (f"json {name} {path}" for path in _paths(json.loads(printed)))
    yield from (f"json doctor .results[].{one.name}" for one in fields(Result))
    yield from (f"status doctor {status}" for status in Status)


def _answer():
    answer = Answer(Cause.WAITING_FOR_QUOTA, "", behind=[JobAhead("Job/a", "a", None)])
    job = manifest("v1", "Pod", "a", namespace="a")
    return why_as_json(Diagnosis(job, answer, [Refusal("list", "nodes", None)]))


def _report():
    report = seeing()(None, None, Scenario(), None, None)
    for job in report.jobs:  # Their keys are the user's pools.
        job.nodes_needed = job.nodes_used = job.nodes_bought = {}
    return rehearsal_as_json(report, "prod")


def _paths(value, path=""):
    for item in value if isinstance(value, list) else ():
        yield from _paths(item, f"{path}[]")
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        if key not in ("nodes", "largestPod") or isinstance(item, list):  # By pool, by resource.
            yield from _paths(item, f"{path}.{key}")


def _urns():
    """Less their stack and project. A resource whose URN changes is replaced."""

    def of(what, build):
        with contextlib.chdir(STACKS):
            return (f"urn {what} {urn}" for urn in Recorder().run(build).urns)

    for name in ("dev", "staging", "prod"):
        platform = load_any_stack(ROOT / f"stacks/Pulumi.{name}.yaml").spec
        yield from of(name, lambda platform=platform: BatchPlatform("platform", platform))
    others = {"yunikorn": ["ray", "spark"], "kai": ["trainer"], "coscheduling": []}
    for name, operators in others.items():
        platform = spec({"scheduler": name, "operators": operators, "priorities": {"urgent": 1}})
        yield from of(name, lambda platform=platform: BatchPlatform("platform", platform))
    yield from (f"urn federation {urn}" for urn in federated().urns)


if __name__ == "__main__":
    earlier = RELEASED.read_text().splitlines() if RELEASED.exists() else ()
    RELEASED.write_text("".join(f"{line}\n" for line in sorted({*earlier, *contract()})))
