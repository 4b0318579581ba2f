"""Times `pulumi preview` of prod's Kubernetes side beside a bare program with the same resources,
and rendering and checking at ten times the teams and pools."""

import compileall
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pulumi_batchml
from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.rehearsal.sandbox_spec import twin_of
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.engine import Engine, served_version
from pulumi_batchml.sandbox.programs import all_programs
from pulumi_batchml.spec.parse import PLATFORM_KEY, parse_platform
from pulumi_batchml.spec.stack_file import Stack, load_stack

PROD = Path(__file__).parents[1] / "stacks/Pulumi.prod.yaml"
RUNS = 11

# It is given each resource's inputs, parent, provider and dependencies, and works nothing out.
BARE = """
import json
import pulumi
import pulumi_kubernetes

made = {}
for state in json.load(open("resources.json")):
    kind, name, inputs = state["type"], state["urn"].split("::", 3)[3], state.get("inputs", {})
    provider = made.get(state.get("provider", "").rpartition("::")[0])
    opts = pulumi.ResourceOptions(
        parent=made.get(state["parent"]),
        provider=provider,
        depends_on=[made[urn] for urn in state.get("dependencies", ())],
        version=VERSION if state["custom"] else None,
    )
    if kind.startswith("pulumi:providers:"):
        made[state["urn"]] = pulumi.ProviderResource("kubernetes", name, inputs, opts)
    elif state["custom"]:
        made[state["urn"]] = pulumi.CustomResource(kind, name, inputs, opts)
    else:
        made[state["urn"]] = pulumi.ComponentResource(kind, name, inputs, opts)
"""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def with_its_jobs(stack: Stack, version: str) -> Stack:
    """The sandbox's twin of it, which still checks the teams' jobs."""
    twin = twin_of(stack, version).stack
    for name, team in stack.spec.teams.items():
        twin.config[PLATFORM_KEY]["teams"][name]["jobs"] = list(team.jobs)
    return twin


def compare_previews(folder: Path) -> None:
    home, programs = SandboxHome(folder), all_programs()
    with lifecycle.started(home, programs):
        engine = Engine(home, programs)
        engine.up(with_its_jobs(load_stack(PROD), served_version(KubeApi(home.kubeconfig))))
        output = engine.check(engine.run(["stack", "export", "--show-secrets"])).output
        states = json.loads(output[output.index("{") :])["deployment"]["resources"]
        resources = [_revealed(state) for state in states if state.get("parent")]
        (provider,) = (one for one in resources if one["type"].startswith("pulumi:providers:"))

        (bare := folder / "bare").mkdir()
        for file in engine.project.glob("Pulumi.*"):
            (bare / file.name).write_bytes(file.read_bytes())
        (bare / "resources.json").write_text(json.dumps(resources))
        (bare / "__main__.py").write_text(f"VERSION = {provider['inputs']['version']!r}\n{BARE}")

        def preview(project: Path) -> None:
            output = engine.check(engine.run(["preview", "--stack=sandbox"], project)).output
            assert f"{len(states)} unchanged" in output, output

        projects = {"ours": engine.project, "bare": bare}
        samples: dict[str, list[float]] = {name: [] for name in projects}
        for _ in range(RUNS):
            for name, project in projects.items():
                samples[name].append(seconds(lambda: preview(project)))  # noqa: B023
    ours, theirs = map(statistics.median, samples.values())
    print(f"pulumi preview of {len(states)} resources, median of {RUNS} runs in turn")
    print(f"  ours {ours:.2f} s, bare {theirs:.2f} s: {ours / theirs:.2f} times (goal: 1.15)")


def _revealed(value: Any) -> Any:
    """An exported secret as a program sends it."""
    if isinstance(value, dict) and "plaintext" in value:
        mark = {key: item for key, item in value.items() if key != "plaintext"}
        return mark | {"value": json.loads(value["plaintext"])}
    if isinstance(value, dict):
        return {key: _revealed(item) for key, item in value.items()}
    return list(map(_revealed, value)) if isinstance(value, list) else value


def multiplied(config: dict[str, Any], times: int) -> dict[str, Any]:
    """With that many copies of each pool and team."""
    pools, teams = {}, {}
    for copy in range(times):
        for name, pool in config["pools"].items():
            sharing = {"sharedBy": [f"{team}{copy}" for team in pool.get("sharedBy", ())]}
            pools[f"{name}{copy}"] = pool | sharing | {"reservation": None, "capacityTypes": None}
        for name, team in config["teams"].items():
            quota = {f"{pool}{copy}": nodes for pool, nodes in team["quota"].items()}
            teams[f"{name}{copy}"] = team | {"quota": quota}
    return config | {"pools": pools, "teams": teams, "operators": [{"mode": "existing"}]}


def compare_sizes() -> None:
    config = load_stack(PROD).config[PLATFORM_KEY] | {"karpenter": {"mode": "install"}}
    config["cluster"] = {"name": "ml", "mode": "existing", "kubernetesVersion": "1.34"}
    print("Rendering and checking prod's pools, teams and jobs, median of 3 runs")
    for times in (1, 10, 100):
        spec = parse_platform(multiplied(config, times), None)
        runs = [seconds(lambda: checked_plan(spec, PROD.parent)) for _ in range(3)]  # noqa: B023
        took = statistics.median(runs)
        print(f"  {len(spec.teams):3} of each: {took:6.2f} s, {took / times:.3f} s for each copy")


if __name__ == "__main__":
    compileall.compile_dir(Path(pulumi_batchml.__file__).parent, quiet=1)  # As pip would.
    compare_sizes()
    with tempfile.TemporaryDirectory() as scratch:
        compare_previews(Path(scratch))
