"""Writes the reference pages from the specs' and the rules' own docstrings."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from pulumi_batchml.rules.registry import TOPICS
from pulumi_batchml.rules.rule import Rule
from pulumi_batchml.spec.base import Spec
from pulumi_batchml.spec.federation import FederationSpec
from pulumi_batchml.spec.parse import FEDERATION_KEY, PLATFORM_KEY
from pulumi_batchml.spec.platform import PlatformSpec

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by ./dev generate. Edit the docstrings in the source. -->"

CONFIGURATION = """\
# Configuration

A stack file has either `batchml:platform` or `batchml:federation`. `stacks/` and
`examples/federation/` have whole ones. Unknown keys are errors. Names of pools, teams and
priorities are DNS labels. In Python each section is a frozen model with the same keys in
snake case.
"""

RULES = """\
# Rules

[`batchml check`](check.md) and the [policy packs](policy-packs.md) run all of these. Our own
components and `batchml render` run them before anything is registered, and `batchml prepare` runs
those about a job. `batchml explain RULE` prints one.

The severity shown is the most that a rule reports. An error will fail. A warning depends on use, or
on something that is not in the input. Rule ids never change. Rules for controllers that this
project [has not run](limits.md#what-has-not-been-run) follow upstream's source.
"""


def configuration_page() -> str:
    platform = _sections(PLATFORM_KEY, PlatformSpec, set())
    federation = _sections(FEDERATION_KEY, FederationSpec, set())
    return "\n".join([NOTICE, CONFIGURATION, *platform, *federation])


def rules_page() -> str:
    def table(title: str, rules: tuple[Rule, ...]) -> str:
        rows = [["Rule", "Severity", "Why", "Fix", "Holds for"], ["---"] * 5]
        for rule in rules:
            fix = rule.fix[0].upper() + rule.fix[1:]
            rows.append(
                [f"`{rule.id}`", rule.severity, rule.reason, fix, ", ".join(rule.holds_for)]
            )
        return f"## {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)

    return "\n".join([NOTICE, RULES, *(table(*topic) for topic in TOPICS.items())])


def _sections(path: str, model: type[Spec], done: set[type[Spec]]) -> Iterator[str]:
    done.add(model)
    rows = "".join(
        f"| `{field.alias}` | {_default(field)} | {_line(field.description)}{_choices(field)} |\n"
        for field in model.model_fields.values()
    )
    _, _, below = path.partition(".")
    title = f"### `{below}`" if below else f"## `{path}`"
    intro = f"`{model.__name__}`. {_line(model.__doc__)}"
    yield f"{title}\n\n{intro}\n\n| Key | Default | Meaning |\n|---|---|---|\n{rows}"
    for field in model.model_fields.values():
        suffixes: dict[Any, str] = {dict: ".<name>", tuple: "[]"}
        inner_path = f"{path}.{field.alias}{suffixes.get(get_origin(field.annotation), '')}"
        for inner in _within(field.annotation):
            if isinstance(inner, type) and issubclass(inner, Spec) and inner not in done:
                yield from _sections(inner_path, inner, done)


def _line(text: str | None) -> str:
    return " ".join((text or "").split())


def _within(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _within(argument)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, Spec) or value in (None, (), {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _choices(field: FieldInfo) -> str:
    literals = [a for a in _within(field.annotation) if get_origin(a) is Literal]
    values = ", ".join(f"`{value}`" for literal in literals for value in get_args(literal))
    return f" Values: {values}." if values else ""


if __name__ == "__main__":
    (DOCS / "configuration.md").write_text(configuration_page())
    (DOCS / "rules.md").write_text(rules_page())
