"""Reading YAML and JSON files as people save them."""

import codecs
import gc
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pulumi_batchml.errors import InputError
from pulumi_batchml.kube.objects import KeyPath, Manifest

MAX_VALUES = 2_000_000
MAX_DEPTH = 100
SUFFIXES = (".yaml", ".yml", ".json")

_TEMPLATE = re.compile(r"^[^#\"'\n]*\{\{", re.MULTILINE)
_MERGE = "tag:yaml.org,2002:merge"
# UTF-32's marks begin with UTF-16's, so they come first.
_BYTE_ORDER_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)


class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads scalars as Kubernetes does, which has no dates and no base 60."""

    def construct_number(self, node: yaml.ScalarNode) -> Any:
        if ":" in node.value:
            return node.value
        is_integer = node.tag.endswith(":int")
        return self.construct_yaml_int(node) if is_integer else self.construct_yaml_float(node)


for _tag in ("timestamp", "value"):
    Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", Loader.construct_yaml_str)
for _tag in ("int", "float"):
    Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", Loader.construct_number)


@dataclass(frozen=True)
class Source:
    """The text of a file with plain line ends, the last included, and how the file was saved."""

    name: str
    text: str
    encoding: str = "utf-8"
    newline: str = "\n"

    def encode(self, text: str) -> bytes:
        return text.replace("\n", self.newline).encode(self.encoding)


@dataclass(frozen=True)
class Document:
    """A value in a file, which can find the line of any of its keys."""

    value: Any
    file: str
    node: yaml.Node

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
        if not isinstance(self.value, dict):
            return
        found: list[tuple[KeyPath, Any]] = [((), self.value)]
        items = self.value.get("items")
        if str(self.value.get("kind")).endswith("List") and isinstance(items, list):
            found = [(("items", index), item) for index, item in enumerate(items)]
        for path, item in found:
            if isinstance(item, dict) and isinstance(item.get("kind"), str):
                yield path, item


def read_source(path: Path | str) -> Source:
    """A file, or standard input for `-`."""
    name = "<stdin>" if str(path) == "-" else str(path)
    try:
        raw = sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{name}: cannot read it: {error.strerror}") from None
    encoding = next((name for marks, name in _BYTE_ORDER_MARKS if raw.startswith(marks)), "utf-8")
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: is not {encoding} text; save it as UTF-8") from None
    newline = "\r\n" if "\r\n" in text else "\n"
    text = re.sub(r"\r+\n|\r", "\n", text)
    return Source(name, text.removesuffix("\n") + "\n", encoding, newline)


def parse_documents(source: Source) -> list[Document]:
    """Every document that is not empty."""
    documents = []
    try:
        _check_depth(source)
        loader = Loader(source.text)
        while loader.check_node():
            node = loader.get_node()
            _check_node(node, source.name, {})
            value = loader.construct_document(node)
            if value is not None:
                documents.append(Document(value, source.name, node))
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(_explain(error, source)) from None
    return documents


def parse_trusted(content: bytes) -> list[Any]:
    """For large files that are known to be sound: no limits, and no lines."""
    collecting = gc.isenabled()
    gc.disable()  # It would scan the growing tree again and again, for half of the time.
    try:
        return [value for value in yaml.load_all(content, Loader) if value is not None]
    finally:
        if collecting:
            gc.enable()


def files_under(path: Path) -> list[Path]:
    """The file itself, or the YAML and JSON files below a folder."""
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )


def _check_depth(source: Source) -> None:
    # The C parser builds nodes recursively, and would crash the interpreter.
    depth = 0
    for event in yaml.parse(source.text, Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InputError(f"{source.name}: nests more than {MAX_DEPTH} levels deep")


def _check_node(node: yaml.Node, file: str, sizes: dict[int, int]) -> int:
    """Refuses duplicate keys and runaway aliases. Returns how many values the node expands to."""
    if isinstance(node, yaml.ScalarNode):
        return 1
    if id(node) not in sizes:
        sizes[id(node)] = MAX_VALUES  # What a node that contains itself will find.
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_keys(node, file)
            children = [value for _, value in node.value]
        sizes[id(node)] = 1 + sum(_check_node(child, file, sizes) for child in children)
    if sizes[id(node)] > MAX_VALUES:
        raise InputError(
            f"{file}:{node.start_mark.line + 1}: expands to more than {MAX_VALUES:,} values; "
            "look for an alias that repeats or contains itself"
        )
    return sizes[id(node)]


def _check_keys(node: yaml.MappingNode, file: str) -> None:
    lines: dict[str, int] = {}
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
            line = key.start_mark.line + 1
            if key.value in lines:
                raise InputError(
                    f"{file}:{line}: the key {key.value} is already on line {lines[key.value]}; "
                    "keep one, or put --- between two objects"
                )
            lines[key.value] = line


def _explain(error: Exception, source: Source) -> str:
    mark = getattr(error, "problem_mark", None)
    lines = source.text.split("\n")
    if mark is None or mark.line >= len(lines):
        return f"{source.name}: is not YAML or JSON: {str(error).splitlines()[0]}"
    where, line = f"{source.name}:{mark.line + 1}", lines[mark.line]
    if _TEMPLATE.match(line):
        return f"{where}: holds an unrendered template; render it first"
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return f"{where}: is indented with a tab; YAML needs spaces"
    if line.startswith("```"):
        return f"{where}: holds a Markdown fence; remove the lines of backticks"
    for number in range(mark.line, max(mark.line - 2, -1), -1):
        if "\u00a0" in lines[number]:
            return f"{source.name}:{number + 1}: holds a no-break space; retype it as a space"
    return f"{where}: is not YAML or JSON: {getattr(error, 'problem', error)}"
