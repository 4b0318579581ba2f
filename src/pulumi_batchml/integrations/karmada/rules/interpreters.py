"""Rules about Karmada interpreters, whose scripts admission never runs."""

import re
from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.integrations.karmada import analysis as karmada
from pulumi_batchml.integrations.karmada.analysis import (
    KARMADA,
    Interpreter,
    components_are_on,
    interpreters,
    operations,
)

_SCRIPTS = ("spec", "customizations")
_NOT_CODE = re.compile(
    r"""(?:--)?\[(=*)\[.*?(?:\]\1\]|\Z)|--[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""",
    re.DOTALL,
)
_BANNED_GLOBALS = (
    "setmetatable|getmetatable|rawget|rawset|rawequal|load|loadstring|loadfile|dofile|getfenv|"
    "setfenv|collectgarbage|module|newproxy"
)
_UNSUPPORTED = re.compile(
    rf"(?<![\w.:])(?P<name>{_BANNED_GLOBALS})(?=\s*[({{\"])"
    r"|(?<![\w.:])string\s*\.\s*(?:gsub|rep|dump)\b|:(?:gsub|rep)(?=\s*\()"
    r"|(?<![\w.:])(?P<library>io|coroutine|debug|json|kube|os(?!\.(?:time|date)\b))\.\w+"
    r"|\brequire\s*\(?\s*\"(?!kube\")\w*"
)


@rule("karmada-interpreter-conflict", ERROR, interpreters, KARMADA)
def conflict(interpreter: Interpreter, snapshot: Snapshot) -> Iterator[Fault]:
    """Karmada refuses a second customization for the same kind and operation, except dependencies.

    Fix: merge them.
    """
    for other in snapshot.once(interpreters):
        if other is interpreter:
            return
        shared = sorted(other.scripts.keys() & interpreter.scripts.keys() - {karmada.DEPENDENCIES})
        if other.target == interpreter.target and shared:
            problem = (
                f"has {shared[0]} for the same kind as {other.entry.name}, so it will be refused"
            )
            yield fault(
                interpreter.entry, problem, "merge the two", (*_SCRIPTS, shared[0]), [other.entry]
            )


@rule("karmada-revise-with-components", ERROR, interpreters, KARMADA)
def revise_with_components(interpreter: Interpreter, snapshot: Snapshot) -> Iterator[Fault]:
    """A kind that is sized by components has 0 replicas for each cluster, and ReviseReplica is
    still called with that.

    Fix: remove replicaRevision.
    """
    if (
        karmada.REVISION not in interpreter.scripts
        or (is_on := components_are_on(snapshot)) is False
    ):
        return
    if karmada.COMPONENTS in operations(interpreter.target, snapshot):
        yield fault(
            interpreter.entry,
            "revises replicas of a kind that has components, so with their gate on it sets them "
            "to 0",
            "remove replicaRevision",
            (*_SCRIPTS, karmada.REVISION),
            severity=error_if(bool(is_on)),
        )


@rule(
    "karmada-lua-unsupported", ERROR, interpreters, "Karmada 1.13 to 1.18.2", is_self_contained=True
)
def lua_unsupported(interpreter: Interpreter, _: Snapshot) -> Iterator[Fault]:
    """Admission checks only syntax. A misnamed function, or one that Karmada's Lua lacks, such as
    string.gsub, fails on use, and the built-in interpreter is no fallback.

    Fix: define the operation's function, and use only the base, table, math, string and kube
    functions that Karmada leaves open.
    """
    for operation, script in interpreter.scripts.items():
        code = _NOT_CODE.sub(_blank, str(script))
        function, path = karmada.FUNCTIONS[operation], (*_SCRIPTS, operation, "luaScript")
        if not re.search(
            rf"(?<!local )\bfunction\s+{function}\s*\(|(?<![\w.])(?<!local ){function}\s*=", code
        ):
            problem = f"its {operation} script defines no global function {function}"
            yield fault(interpreter.entry, problem, f"name the function {function}", path)
        elif call := _unsupported_call(code):
            fix = (
                'add local kube = require("kube")' if call.startswith("kube.") else "do without it"
            )
            problem = f"its {operation} script uses {call}, which Karmada's Lua does not offer"
            yield fault(interpreter.entry, problem, fix, path)


def _blank(match: re.Match[str]) -> str:
    """Comments go. Of a string only a module's name stays."""
    text = match[0]
    if text.startswith("--"):
        return " "
    return f'"{text[1:-1]}"' if text[1:-1].isalnum() else '""'


def _unsupported_call(code: str) -> str | None:
    for match in _UNSUPPORTED.finditer(code):
        name = match["name"] or match["library"]
        # The script may have a variable or a function of its own by that name.
        own = (
            rf"\b(?:local|function|for)\s+(?:\w+\s*,\s*)*{name}\b|\b{name}\s*=[^=]"
            rf"|function[\w\s]*\([\w\s,]*\b{name}\b"
        )
        if not (name and re.search(own, code)):
            return match[0].lstrip(":").replace('"', " ").replace("(", "")
    return None
