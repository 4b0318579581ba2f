"""The reference pages for the components, the command and the upstream releases."""

import ast
import inspect
from collections.abc import Iterator
from functools import cached_property
from textwrap import dedent
from typing import Any

import click

import pulumi_batchml
from pulumi_batchml.cli.main import main
from pulumi_batchml.core.model.versions import UPSTREAMS

COMPONENTS = """\
# Component reference

Each is imported from `pulumi_batchml`. [Components](components.md) says how they fit together, and
[Configuration](configuration.md) has the specs. `Pools` and `Teams` are a list of those components,
or a mapping of names to their specs. `Ids` is a list of ids, any of which may be an Output.
"""

COMMANDS = "# Command reference\n"

UPSTREAM = """\
# Upstream releases

| Program | Release | For |
|---|---|---|
{rows}
[The sandbox](sandbox.md#what-is-real) has the releases of Kubernetes and Pulumi that were run. A
stack can [choose another release](mirror.md#versions) of a controller.

## Trying a new release

Fetch its chart, or its CRDs, and give each to:

```sh
./dev upstream volcano-1.16.0.tgz karpenter/pkg/apis/crds
```

| Given | It finds |
|---|---|
| A chart, as a folder or an archive | each value of ours that it lacks, which Helm would ignore |
| CRDs, alone or in a chart | each object of ours, or prepared job, that an API server refuses |

CRDs that a chart keeps among its templates must be given apart. The exit status is 1 for a fault,
and 2 for input that it cannot use. It cannot see a change of behaviour, so then raise the release
in `model/versions.py` and in the sandbox's `go.mod` that pins it, run `./dev generate`, and run
all live tests. The training operator has no chart: its files are pinned by digest in
`render/training_operator.py`. Compare the images that `helm template` prints with those of
`batchml images` too.
"""


def components_page() -> str:
    names = (name for name in pulumi_batchml.__all__ if not name.endswith(("Spec", "Allowance")))
    return "\n".join([COMPONENTS, *map(_component, names)])


def _component(name: str) -> str:
    thing = getattr(pulumi_batchml, name)
    parts = [f"## `{name}`\n", f"{inspect.getdoc(thing)}\n"]
    rows = "".join(
        f"| `{one.name}` | {_default(one)} | `{_types(thing)[one.name]}` |\n"
        for one in inspect.signature(thing).parameters.values()
    )
    if rows:
        parts.append(f"| Argument | Default | Type |\n|---|---|---|\n{rows}")
    if inspect.isclass(thing) and (outputs := outputs_of(thing)):
        parts.append(f"Outputs: {', '.join(f'`{key}`' for key in outputs)}.\n")
    return "\n".join(parts)


def outputs_of(component: type) -> list[str]:
    """One that takes a question to AWS is a property, so that only its readers ask."""
    lazy = (key for key, one in vars(component).items() if isinstance(one, cached_property))
    return [*inspect.get_annotations(component), *(key for key in lazy if not key.startswith("_"))]


def _default(parameter: inspect.Parameter) -> str:
    value = parameter.default
    if value is parameter.empty:
        return "required"
    return f"`{value!r}`" if isinstance(value, str | bool) else ""


def _types(thing: Any) -> dict[str, str]:
    """As they are written, since each release of Python prints a union in its own way."""
    source = inspect.getsource(thing.__init__ if inspect.isclass(thing) else thing)
    arguments = (one for one in ast.walk(ast.parse(dedent(source))) if isinstance(one, ast.arg))
    written = {one.arg: ast.unparse(one.annotation) for one in arguments if one.annotation}
    return {
        name: text.removesuffix(" | None").replace("pulumi.", "").replace("|", "\\|")
        for name, text in written.items()
    }


def commands_page() -> str:
    return "\n".join([COMMANDS, *_commands(main, None, "batchml")])


def _commands(command: click.Command, parent: click.Context | None, name: str) -> Iterator[str]:
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield f"## `{context.command_path}`\n\n```text\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for key in command.list_commands(context):
            if inner := command.get_command(context, key):
                yield from _commands(inner, context, key)


def upstream_page() -> str:
    rows = "".join(f"| {one.title} | {one.version} | {one.used_for} |\n" for one in UPSTREAMS)
    return UPSTREAM.format(rows=rows)
