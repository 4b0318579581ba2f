"""What a repository or a policy pack tells the check."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from pulumi_batchml.check.rules.finding import Finding
from pulumi_batchml.check.rules.objects import FILE_READABLE
from pulumi_batchml.check.rules.registry import BY_ID
from pulumi_batchml.core.kube.documents import parse_documents
from pulumi_batchml.core.kube.source import FileError, read_source
from pulumi_batchml.errors import nearest
from pulumi_batchml.spec.base import Spec, SpecError
from pulumi_batchml.spec.parse import parse_spec


def _known_rule(name: str) -> str:
    if name not in BY_ID:
        match = nearest(name, BY_ID)
        fix = f"did you mean {match}?" if match else "batchml explain lists them"
        raise SpecError(f"there is no rule {name}", fix)
    if name == FILE_READABLE:
        raise SpecError("a file that cannot be read cannot be waived", "add it to exclude")
    return name


def _one_object(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]+/[^*\s][^*]*", name):
        raise SpecError(f"{name} is not one object", "write it as Kind/name, with no wildcard")
    return name


def _reason(text: str) -> str:
    if not text.strip():
        raise SpecError("is empty", "say why the finding is acceptable")
    return text


RuleId = Annotated[str, AfterValidator(_known_rule)]


class Waiver(Spec):
    """Accepts one rule's findings on one object."""

    rule: RuleId
    """The rule's id."""
    object: Annotated[str, AfterValidator(_one_object)]
    """Kind/name, as the finding gives it."""
    namespace: str | None = None
    """Unset: the object of that name in any namespace."""
    reason: Annotated[str, AfterValidator(_reason)]
    """Why. It is repeated in reports."""

    def covers(self, finding: Finding) -> bool:
        is_same = (self.rule, self.object) == (finding.rule, finding.fault.object)
        return is_same and self.namespace in (None, finding.fault.namespace)


class RuleSettings(Spec):
    """The keys that the command and the policy packs share."""

    waivers: tuple[Waiver, ...] = ()
    gang_pools: tuple[str, ...] = ()
    """NodePools that are held to the gang rules even with no job in sight."""
    complete: bool = False
    """Whether the input is the whole cluster, so that what is absent is missing."""


class Cluster(Spec):
    """The files that describe one cluster, and the jobs that run on it."""

    kustomize: tuple[str, ...] = ()
    """Folders of overlays, which are built with kubectl."""
    paths: tuple[str, ...] = ()
    """Files and folders, as shell patterns. An object replaces its namesake in earlier ones."""
    complete: bool = False
    """Whether these are the whole cluster."""

    @model_validator(mode="after")
    def _holds_files(self) -> Self:
        if not (self.paths or self.kustomize):
            raise SpecError("names no file", "give it paths, or kustomize")
        return self


class CheckSettings(RuleSettings):
    """.batchml.yaml."""

    exclude: tuple[str, ...] = ()
    """Files and folders to pass over, as shell patterns."""
    clusters: dict[str, Cluster] = {}  # noqa: RUF012
    """By name. Each is checked by itself, and paths start at the folder of this file."""


def load_settings(path: Path) -> CheckSettings:
    documents = parse_documents(read_source(path))
    if len(documents) > 1:
        raise FileError(str(path), None, f"holds {len(documents)} YAML documents; keep one")
    if not documents:
        return CheckSettings()
    (document,) = documents
    return parse_spec(
        CheckSettings, document.value, "settings", lambda key: f"{path}:{document.line(key)}"
    )
