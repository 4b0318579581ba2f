"""What Helm leaves in files: actions that were not rendered, and our comments on releases."""

import re
from collections.abc import Iterator
from typing import Any

from pulumi_batchml.check.analysis.releases import installed_by
from pulumi_batchml.core.kube.documents import first_value
from pulumi_batchml.core.kube.inventory import Entry, FixedPlace
from pulumi_batchml.core.kube.manifests import FilePlace
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.kube.source import UNRENDERED, FileError, Source
from pulumi_batchml.core.model.plan import Chart

_ACTION = re.compile(r"\{\{-?\s*(?:\$?\.(?:Values|Release|Chart)\b|(?:include|template|tpl) )")
_YTT = re.compile(r"(?m)(?:: +|- +|^ *)#@(?: |overlay/)")
# These hold other programs' text, templates included.
_HOLD_TEXT = ("ConfigMap", "Secret", "CustomResourceDefinition", "HelmRelease", "Application")
_RELEASE = re.compile(r"# Release/(\S+) in namespace (\S+): chart (\S+) (\S+)\n((?:#  .*\n|#\n)*)")


def has_actions(source: Source) -> bool:
    return "#@" in source.text or ("{{" in source.text and bool(_ACTION.search(source.text)))


def unless_template(entry: Entry) -> Entry | FileError:
    """Inside quotes, an action is still valid YAML. So is ytt's, which is a comment."""
    if not isinstance(place := entry.place, FilePlace) or entry.kind[1] in _HOLD_TEXT:
        return entry
    path = () if _YTT.search(place.document) else next(_actions(entry.value, ()), None)
    if path is None:
        return entry
    error = FileError(place.file, place.line(path), UNRENDERED)
    error.document = place.document
    return error


def rendered_releases(source: Source) -> Iterator[Entry | FileError]:
    """The releases that `batchml render` prints as comments before its objects."""
    position = 0
    while match := _RELEASE.match(source.text, position):
        line = source.text.count("\n", 0, position) + 1
        try:
            values = first_value(Source(source.name, re.sub(r"(?m)^#", "", match[5])))
        except FileError as error:
            problem = f"the text of the values of Release/{match[1]} {error.problem}"
            yield FileError(source.name, line, problem)
        else:
            chart = Chart(match[1], match[2], match[3], None, match[4], values)
            yield from installed_by(chart, FixedPlace(source.name, line))
        position = match.end()


def _actions(value: Any, path: KeyPath) -> Iterator[KeyPath]:
    if isinstance(value, str) and _ACTION.search(value):
        yield path
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _actions(item, (*path, key))
