"""Reading YAML and JSON exactly: every line is known, and every fault is explained."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from pulumi_batchml.core.kube.aliases import Allowance
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, objects_in
from pulumi_batchml.core.kube.source import (
    MAX_DEPTH,
    UNRENDERED,
    FileError,
    Source,
)

# YAML's own limit, unless a key follows "? ". Each fault below a key repeats it.
_LONGEST_KEY = 1024
_LONGEST_NUMBER = 400  # Past the largest float. Python cannot print every integer.
_TEMPLATE = re.compile(r"[^#\"']*(?:\{[{%]|[$%]\{)")
_BARE_TEMPLATE = re.compile(r"\s*(?:(?:- )?(?:[\w./-]+: +)?\{[{%]|%\{|\$\{?\w+\}?$)")
_TOO_DEEP = f"nests more than {MAX_DEPTH} levels deep; flatten it"
_MERGE = "tag:yaml.org,2002:merge"


class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads scalars as Kubernetes does, which has no dates and no base 60."""

    def construct_number(self, node: yaml.ScalarNode) -> Any:
        if ":" in node.value or len(node.value) > _LONGEST_NUMBER:
            return node.value
        is_integer = node.tag.endswith(":int")
        return self.construct_yaml_int(node) if is_integer else self.construct_yaml_float(node)


for _tag in ("timestamp", "value"):
    Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", Loader.construct_yaml_str)
for _tag in ("int", "float"):
    Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", Loader.construct_number)


@dataclass(frozen=True)
class Document:
    """A value in a file, which can find the line of any of its keys."""

    value: Any
    file: str
    node: yaml.Node
    repeats: tuple[tuple[str, int], ...] = ()
    """Each key that stands a second time with the same value, and its line."""

    def line(self, path: KeyPath = ()) -> int:
        """The line of `path`, or of as much of it as the file has."""
        node, line = self.node, self.node.start_mark.line
        for step in path:
            if isinstance(node, yaml.MappingNode):
                pairs = [pair for pair in node.value if pair[0].value == str(step)]
                if not pairs:
                    break
                key, node = pairs[-1]
                line = key.start_mark.line
            elif isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
                node = node.value[int(step)]
                line = node.start_mark.line
            else:
                break
        return int(line) + 1

    def objects(self) -> Iterator[tuple[KeyPath, Manifest]]:
        """The Kubernetes objects in the document, a List's items included, with their paths."""
        return objects_in(self.value)


def parse_documents(source: Source, allowance: Allowance | None = None) -> list[Document]:
    """Every document that is not empty. `allowance` is the file's, if this is a part of one."""
    documents, allowance = [], allowance or Allowance(source.text)
    try:
        check_depth(source)
        loader = Loader(source.text)
        while loader.check_node():
            node = loader.get_node()
            if "*" in source.text:
                allowance.spend(node, source.name)
            repeats = tuple(_check_keys(node, source.name, set()))
            value = loader.construct_document(node)
            if value is not None:
                documents.append(Document(value, source.name, node, repeats))
    except (yaml.YAMLError, ValueError, LookupError) as error:  # The last two: !!bool foo.
        raise FileError(source.name, *_explain(error, source)) from None
    return documents


def first_value(source: Source) -> Any:
    return next((document.value for document in parse_documents(source)), None)


def parse_trusted(content: bytes) -> list[Any]:
    """For large files that are known to be sound: no limits, and no lines."""
    return [value for value in yaml.load_all(content, Loader) if value is not None]


def check_depth(source: Source) -> None:
    # The C parser builds nodes recursively, and would crash the interpreter.
    depth = 0
    events: Iterator[Any] = yaml.parse(source.text, Loader)
    for event in events:
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise FileError(source.name, event.start_mark.line + 1, _TOO_DEEP)


def _check_keys(node: yaml.Node, file: str, seen: set[int]) -> Iterator[tuple[str, int]]:
    if isinstance(node, yaml.ScalarNode) or id(node) in seen:
        return
    seen.add(id(node))
    is_mapping = isinstance(node, yaml.MappingNode)
    firsts: dict[str, tuple[int, yaml.Node]] = {}
    for key, value in node.value if is_mapping else ():
        if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
            line = key.start_mark.line + 1
            if len(key.value) > _LONGEST_KEY:
                problem = f"has a key of more than {_LONGEST_KEY:,} characters; shorten it"
                raise FileError(file, line, problem)
            first_line, first = firsts.setdefault(key.value, (line, value))
            if not _is_same(first, value):
                problem = (
                    f"the key {key.value} is already on line {first_line}; "
                    "keep one, or put --- between two objects"
                )
                raise FileError(file, line, problem)
            if first is not value:
                yield key.value, line
    for child in node.value:
        yield from _check_keys(child[1] if is_mapping else child, file, seen)


def _is_same(one: Any, other: Any) -> bool:
    if one is other or isinstance(one, str):
        return bool(one == other)
    if isinstance(one, yaml.Node):
        is_alike = type(one) is type(other) and one.tag == other.tag
        return is_alike and _is_same(one.value, other.value)
    return len(one) == len(other) and all(map(_is_same, one, other))


def _explain(error: Exception, source: Source) -> tuple[int | None, str]:
    mark = getattr(error, "problem_mark", None)
    lines = source.text.split("\n")
    if "nesting depth" in str(error):  # Newer releases of the parser have a limit of their own.
        return mark and mark.line + 1, _TOO_DEEP
    if mark is None:
        return None, f"is not YAML or JSON: {str(error).splitlines()[0]}"
    at = min(mark.line, len(lines) - 2)
    # The parser may stumble some lines after the template that led it astray.
    for number, line in enumerate(lines[: at + 1]):
        if _TEMPLATE.match(line) and (number == at or _BARE_TEMPLATE.match(line)):
            return number + 1, UNRENDERED
    line = lines[at]
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return at + 1, "is indented with a tab; YAML needs spaces"
    if line.startswith("```"):
        return at + 1, "holds a Markdown fence; remove the lines of backticks"
    for number in range(at, max(at - 2, -1), -1):
        if "\u00a0" in lines[number]:
            return number + 1, "holds a no-break space; retype it as a space"
    return at + 1, f"is not YAML or JSON: {getattr(error, 'problem', error)}"
