"""The objects that Argo's workflows create."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pulumi_batchml.core.kube.inventory import Entry, Place
from pulumi_batchml.core.kube.manifests import FilePlace, read_entries
from pulumi_batchml.core.kube.objects import KeyPath, dig, mappings_in, merge_patch
from pulumi_batchml.core.kube.source import FileError, Source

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
    document: str

    def line(self, path: KeyPath) -> int | None:
        return self.lines_before + (self.inner.line(path) or 0)


def created_by(workflow: Entry) -> Iterator[Entry | FileError]:
    if not isinstance(place := workflow.place, FilePlace):
        return
    for path, step in mappings_in(workflow.value):
        text = dig(step, "resource", "manifest")
        if not isinstance(text, str) or dig(step, "resource", "action") in _MAKE_NOTHING:
            continue
        # Argo fills in its tags first. As variables they are valid YAML, and are taken as unknown.
        text = _TAG.sub(lambda tag: "$" + re.sub(r"\W+", "_", tag[1].strip()), text)
        line = place.line((*path, "resource", "manifest"))
        for found in read_entries(Source(place.file, f"{text}\n")):
            if isinstance(found, FileError):
                error = FileError(place.file, line + (found.line or 0), found.problem)
                error.document = found.document
                yield error
            elif found.place:
                home = {"metadata": {"namespace": found.namespace or workflow.namespace}}
                yield Entry(
                    merge_patch(found.value, home), _InText(place.file, line, found.place, text)
                )
