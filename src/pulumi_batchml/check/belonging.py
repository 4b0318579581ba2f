"""Which objects of a repository a job meets, and which of those surely go with it."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath

from pulumi_batchml.check.analysis.pool_versions import POOL_KINDS
from pulumi_batchml.check.inputs import file_of
from pulumi_batchml.core.jobs.checked_kinds import Timer
from pulumi_batchml.core.jobs.readers import GANG_KINDS
from pulumi_batchml.core.kube.inventory import Entry, Kind
from pulumi_batchml.integrations import registry

_JOB_KINDS = {
    *GANG_KINDS,
    *(one.kind for one in registry.provided("read", Timer)),
    ("batch", "Job"),
    ("", "Pod"),
}
_NOT_DEPLOYED = re.compile(
    r"(?i)(?<![a-z])(?:example|sample|demo|tutorial|test|testdata|fixture|doc|benchmark)s?(?![a-z])"
)
Identity = tuple[Kind, str | None, str]
Context = frozenset[Entry]
"""Objects that are no jobs."""


def identity_of(entry: Entry) -> Identity:
    return entry.kind, entry.namespace, entry.name


class Layout:
    """`given` has, by file, the path that the user named for it."""

    def __init__(self, entries: Sequence[Entry], given: Mapping[str, str]) -> None:
        self._entries, self._given = entries, given
        self._own: dict[str, list[Entry]] = defaultdict(list)
        self._with_jobs: set[str] = set()
        named: dict[Identity, list[Entry]] = defaultdict(list)
        for entry in entries:
            if entry.kind in _JOB_KINDS:
                self._with_jobs.add(file_of(entry))
            else:
                self._own[file_of(entry)].append(entry)
                named[identity_of(entry)].append(entry)
        self._job_folders = {_steps(file)[:-1] for file in self._with_jobs}
        self._rivals = [same for same in named.values() if _are_rivals(same)]
        contested = {entry for same in self._rivals for entry in same}
        self._shared = frozenset(e for same in named.values() for e in same if e not in contested)
        pools = {file_of(entry) for entry in entries if entry.kind in POOL_KINDS}
        homes = {_steps(file)[:-1] for file in pools if not self._is_example(file)}
        rivals = {file_of(entry) for entry in contested}
        self._is_one_cluster = len(homes) == 1 and all(map(self._is_example, rivals))
        self._met: dict[object, tuple[Context, Context]] = {}

    def by_what_they_meet(self) -> dict[Context, set[str]]:
        """The files. Of several objects of one name, each meets those that are nearest to it."""
        return self._grouped([*self._own, *self._with_jobs], 0)

    def by_what_is_sure(self, files: Iterable[str]) -> dict[Context, set[str]]:
        """The files, by those of the objects they meet that cannot be meant for another cluster."""
        return self._grouped(files, 1)

    def objects(self, context: Context, files: set[str]) -> list[Entry]:
        """That context, with the jobs of those files."""
        return [e for e in self._entries if e in context or file_of(e) in files]

    def _grouped(self, files: Iterable[str], which: int) -> dict[Context, set[str]]:
        groups: dict[Context, set[str]] = defaultdict(set)
        for file in files:
            # Files with nothing but jobs meet what their neighbours do.
            key = file if file in self._own else (_steps(file)[:-1], self._given.get(file))
            if key not in self._met:
                self._met[key] = self._contexts(file)
            groups[self._met[key][which]].add(file)
        return groups

    def _contexts(self, file: str) -> tuple[Context, Context]:
        nearest = [_nearest(same, file) for same in self._rivals]
        met = self._shared.union(*nearest) if nearest else self._shared
        tied = {entry for same in nearest if _are_rivals(same) for entry in same}
        beside = (own for other, own in self._own.items() if self._goes_with(other, file))
        sure = met.intersection(itertools.chain(*beside)) - tied
        return met, sure.union(self._own.get(file, ()))

    def _goes_with(self, other: str, file: str) -> bool:
        """Objects that have jobs of their own beside them may be meant for those alone."""
        if self._given.get(other) != self._given.get(file):
            return True
        if self._is_example(other) or self._is_example(file):
            return False
        if (folder := _steps(other)[:-1]) == _steps(file)[:-1]:
            return other not in self._with_jobs
        return self._is_one_cluster and folder not in self._job_folders

    def _is_example(self, file: str) -> bool:
        below = _steps(file)[len(_steps(self._given.get(file, file))) : -1]
        return any(map(_NOT_DEPLOYED.search, below))


def _are_rivals(same: Sequence[Entry]) -> bool:
    first, *others = same
    is_spread = any(file_of(other) != file_of(first) for other in others)
    is_named = first.at("metadata", "name") is not None
    return is_named and is_spread and any(other.value != first.value for other in others)


def _nearest(same: Sequence[Entry], file: str) -> list[Entry]:
    shared = [_steps_in_common(file, file_of(one)) for one in same]
    most = max(shared)
    return [entry for entry, count in zip(same, shared, strict=True) if count == most]


def _steps_in_common(one: str, other: str) -> int:
    pairs = zip(_steps(one), _steps(other), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


@functools.cache
def _steps(file: str) -> tuple[str, ...]:
    return PurePath(file).parts
