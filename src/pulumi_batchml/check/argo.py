"""The objects that Argo's workflows create."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pulumi_batchml.core.kube.inventory import Entry, Place
from pulumi_batchml.core.kube.manifests import read_entries
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig, mappings_in, merge_patch
from pulumi_batchml.core.kube.resources import is_device
from pulumi_batchml.core.kube.source import Source

_KINDS = ("Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow")
WORKFLOW_KINDS = {("argoproj.io", kind) for kind in _KINDS}
_MAKE_NOTHING = ("get", "delete", "patch")
_TAG = re.compile(r"\{\{([^{}\n]*)\}\}")


@dataclass(frozen=True, eq=False)
class _InText:
    """The place of an object in a block of text."""

    file: str
    lines_before: int
    inner: Place
    may_hold_placeholders = True

    def line(self, path: KeyPath) -> int | None:
        return self.lines_before + (self.inner.line(path) or 0)


def created_by(workflow: Entry) -> Iterator[Entry]:
    if workflow.kind not in WORKFLOW_KINDS or (place := workflow.place) is None:
        return
    for path, step in mappings_in(workflow.value):
        for found in _objects(step) or ():
            line = place.line((*path, "resource", "manifest")) or 0
            home = {"metadata": {"namespace": found.namespace or workflow.namespace}}
            inner = found.place and _InText(place.file, line, found.place)
            yield (entry := Entry(merge_patch(found.value, home), inner))
            yield from created_by(entry)


def is_unread_step(step: Manifest) -> bool:
    """Whether it creates what cannot be seen, or is a pod with devices."""
    limits = (dig(step, key, "resources", "limits") for key in ("container", "script"))
    devices = (name for own in limits if isinstance(own, dict) for name in own)
    return _objects(step) is None or any(is_device(str(name)) for name in devices)


def _objects(step: Manifest) -> list[Entry] | None:
    """None if its manifest is not there, or is no YAML before Argo has filled it in."""
    action, text = (dig(step, "resource", key) for key in ("action", "manifest"))
    if not isinstance(action, str) or action in _MAKE_NOTHING:
        return []
    if not isinstance(text, str):
        return None
    # As variables, Argo's tags are valid YAML, and are taken as unknown.
    text = _TAG.sub(lambda tag: "$" + re.sub(r"\W+", "_", tag[1].strip()), text)
    found = list(read_entries(Source("", f"{text}\n")))
    entries = [one for one in found if isinstance(one, Entry)]
    return entries if entries and entries == found else None
