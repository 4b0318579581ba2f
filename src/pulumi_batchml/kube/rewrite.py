"""Writing changed values back into a file, keeping its comments, order and style."""

import copy
import io
import json
import re
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from pulumi_batchml.errors import InputError
from pulumi_batchml.kube.documents import Document, Source, parse_documents

# Words that kubectl's YAML 1.1 reads as booleans or null, and anything that may be a number.
_NEEDS_QUOTES = re.compile(r"(?i)(y|n|yes|no|on|off|true|false|null|[-+.\d][\d_.:e+-]*|0[box].*)")
_BOUNDARY = re.compile(r"^(?:---|\.\.\.)(?=\s|$)", re.MULTILINE)
_NESTED_MAPPING = re.compile(r"^( *)[\w\"][^\n#]*:[ ]*\n(?: *(?:#.*)?\n)*\1( +)[\w\"]", re.M)
_NESTED_LIST = re.compile(r"^( *)[\w\"][^\n#]*:[ ]*\n(?: *(?:#.*)?\n)*\1( *)(- +)", re.M)


def rewrite(source: Source, changes: Sequence[tuple[Document, Any]]) -> str:
    """The text with each document given its new value. Other documents stay byte for byte."""
    text = source.text
    for document, value in reversed(changes):
        if value != document.value:
            start, end = _span(source.text, document)
            text = text[:start] + _rewrite_one(text[start:end], document, value) + text[end:]
    return text


def _span(text: str, document: Document) -> tuple[int, int]:
    """From the first line of the document's content to the marker that ends it."""
    mark = document.node.start_mark
    start = sum(map(len, re.split(r"(?<=[\n\x85\u2028\u2029])", text)[: mark.line]))
    if text.startswith("--- ", start):
        start += len("--- ")
    boundary = _BOUNDARY.search(text, start)
    return start, boundary.start() if boundary else len(text)


def _rewrite_one(text: str, document: Document, value: Any) -> str:
    if _is_json(text):
        return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    # Editing in place keeps aliases, but is wrong where two users of one anchor must now differ.
    for unshare in (False, True):
        yaml = _in_style_of(text)
        out = io.StringIO()
        try:
            yaml.dump(_update(yaml.load(text), document.value, value, unshare), out)
        except YAMLError:
            break
        if parse_documents(Source(document.file, out.getvalue()))[0].value == value:
            return out.getvalue()
    raise InputError(
        f"{document.file}:{document.line()}: cannot be rewritten without changing its meaning; "
        "write out its anchors and merge keys, then try again"
    )


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _in_style_of(text: str) -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 1_000_000
    mapping, sequence = _NESTED_MAPPING.search(text), _NESTED_LIST.search(text)
    offset, dash = (len(sequence[2]), len(sequence[3])) if sequence else (0, 2)
    yaml.indent(mapping=len(mapping[2]) if mapping else 2, sequence=offset + dash, offset=offset)
    return yaml


def _update(node: Any, old: Any, new: Any, unshare: bool) -> Any:
    """`node`, which was read as `old`, changed to read as `new`."""
    if old == new:
        return node
    if isinstance(node, CommentedMap) and isinstance(new, dict) and old:
        node = _own_copy(node) if unshare else node
        for key in old.keys() - new.keys():
            node.pop(key, None)
        for key, item in new.items():
            if key not in old:
                _append(node, key, _fresh(item))
            elif old[key] != item:
                node[key] = _update(node[key], old[key], item, unshare)
        return node
    if isinstance(node, CommentedSeq) and isinstance(new, list) and 0 < len(old) <= len(new):
        node = _own_copy(node) if unshare else node
        for index, item in enumerate(new):
            if index >= len(node):
                node.append(_fresh(item))
            elif index < len(old):
                node[index] = _update(node[index], old[index], item, unshare)
        return node
    return _fresh(new)


def _append(node: CommentedMap, key: str, value: Any) -> None:
    """Adds a key above the comments that follow the mapping, which belong to what comes next."""
    holder, last, slot = _last_scalar(node)
    token = (holder.ca.items.get(last) or [None] * 4)[slot]
    is_new = key not in node
    node[key] = value
    if token is None or not is_new or node.fa.flow_style():
        return
    own_line, _, below = token.value.partition("\n")
    if below and "\n" not in str(holder[last]):
        moved = copy.copy(token)
        moved.value, token.value = "\n" + below, own_line + "\n"
        holder, last, slot = _last_scalar(node)
        holder.ca.items.setdefault(last, [None] * 4)[slot] = moved


def _last_scalar(node: Any) -> tuple[Any, Any, int]:
    """Where ruamel keeps the comments that follow `node`: a container, a key and a slot."""
    last, slot = (list(node)[-1], 2) if isinstance(node, CommentedMap) else (len(node) - 1, 0)
    child = node[last]
    if isinstance(child, CommentedMap | CommentedSeq) and child and not child.fa.flow_style():
        return _last_scalar(child)
    return node, last, slot


def _own_copy(node: CommentedMap | CommentedSeq) -> Any:
    """A shallow copy with the same comments and style, but no anchor or merge key."""
    twin = CommentedMap(node.items()) if isinstance(node, CommentedMap) else CommentedSeq(node)
    twin.ca.comment = copy.deepcopy(node.ca.comment)
    twin.ca.items.update(copy.deepcopy(node.ca.items))
    if node.fa.flow_style():
        twin.fa.set_flow_style()
    return twin


def _fresh(value: Any) -> Any:
    if isinstance(value, dict):
        return CommentedMap((key, _fresh(item)) for key, item in value.items())
    if isinstance(value, list):
        return CommentedSeq(map(_fresh, value))
    if isinstance(value, str) and _NEEDS_QUOTES.fullmatch(value):
        return DoubleQuotedScalarString(value)
    return value
