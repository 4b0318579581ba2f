"""From KIND/NAME, in any of kubectl's spellings, to the object."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pulumi_batchml.commands.why.kinds import kind_diagnoses
from pulumi_batchml.commands.why.reader import Type, resource_name
from pulumi_batchml.core.jobs.kinds import JOB_KINDS
from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import Manifest, name_of
from pulumi_batchml.errors import BatchmlError, InputError, nearest

_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


@dataclass(frozen=True)
class Subject:
    """What the user asks about."""

    types: Sequence[Type]
    name: str


def parse_subject(words: Sequence[str]) -> Subject:
    """From KIND/NAME, or KIND NAME."""
    parts = "/".join(words).split("/")
    if len(parts) != 2 or not all(parts):
        raise InputError(
            f"{' '.join(words)!r} is not one kind and one name\n"
            f"  fix: write KIND/NAME, as in {JOB_KINDS[0].kind.lower()}/llama, and give a "
            "namespace with -n"
        )
    kind, name = parts
    known = kind_diagnoses()
    types = [of for of in known if _is_spelling(kind.lower(), of)]
    if not types:
        match = nearest(kind.partition(".")[0], (n for of in known for n in _names(of)))
        meant = [resource_name(of) for of in known if match in _names(of)]
        fix = f"did you mean {' or '.join(meant)}?" if meant else f"use one of: {_choices()}"
        raise InputError(f"{kind!r} is no kind of job that the platform runs\n  fix: {fix}")
    return Subject(types, checked_name(name, "a job"))


def checked_name(name: str, of: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot be the name of {of}\n"
            "  fix: give it as kubectl get shows it: lower-case letters, digits, - and ."
        )
    return name


def fetch(api: KubeApi, subject: Subject, namespace: str) -> Manifest:
    where, refusals = f"{subject.types[0][1]} {subject.name} in namespace {namespace}", []
    for of in subject.types:
        try:
            if found := api.get(*of, subject.name, namespace):
                return found
        except ApiError as error:
            if error.status != 403:
                raise
            refusals.append(error)
    # A team has no rights to a kind that its platform does not run, such as one of the two Jobs.
    if len(refusals) == len(subject.types):
        raise BatchmlError(
            f"you may not read {where}: {refusals[0]}\n"
            "  fix: name your team's namespace with -n, or ask to be made a member of that team"
        )
    names: list[str] = []
    for of in subject.types:
        with suppress(ApiError):
            names += map(name_of, api.list(*of, namespace))
    match = nearest(subject.name, names)
    fix = f"did you mean {match}?" if match else "check the kind, and name its namespace with -n"
    raise InputError(f"there is no {where}\n  fix: {fix}")


def _choices() -> str:
    """A kind whose name an earlier one has taken goes last, by its short name."""
    names: list[str] = []
    short: list[str] = []
    for (_, kind), diagnosis in kind_diagnoses().items():
        if kind.lower() in names:
            short += diagnosis.short_names[:1]
        else:
            names.append(kind.lower())
    return ", ".join([*names, *short])


def _names(of: Type) -> tuple[str, ...]:
    return (of[1].lower(), f"{of[1].lower()}s", *kind_diagnoses()[of].short_names)


def _is_spelling(word: str, of: Type) -> bool:
    name, _, qualifier = word.partition(".")
    group, _, version = of[0].rpartition("/")
    # kubectl also takes the start of a group, as in deployments.app; a whole one wins.
    is_group = any(qualifier == other[0].rpartition("/")[0] for other in kind_diagnoses())
    is_start = bool(qualifier) and not is_group and group.startswith(qualifier)
    return name in _names(of) and (is_start or qualifier in ("", group, f"{version}.{group}"))
