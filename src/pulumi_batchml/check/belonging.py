"""Which objects of a repository a job meets, and which of those surely go with it."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import TypeVar

from pulumi_batchml.check.analysis.pool_versions import POOL_KINDS
from pulumi_batchml.check.bearing import is_job, is_of_cluster, is_of_platform
from pulumi_batchml.check.inputs import file_of
from pulumi_batchml.core.kube.inventory import Entry, Kind

T = TypeVar("T")
K = TypeVar("K")
Identity = tuple[Kind, str | None, str]
Context = frozenset[Entry]
"""Objects that may bear on any job."""
Steps = tuple[str, ...]

_NOT_DEPLOYED = re.compile(
    r"(?i)(?:.*[-_])?(?:example|sample|demo|tutorial|test|benchmark)s?"
    r"|(?:example|sample)s?[-_].*|testdata|fixtures?|docs?"
)


def identity_of(entry: Entry) -> Identity:
    return entry.kind, entry.namespace, entry.name


class _Rivals:
    """Objects of one name that differ, by each folder and file that they are in."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._under: dict[Steps, list[Entry]] = defaultdict(list)
        for entry in entries:
            for place in _outwards(file_of(entry)):
                self._under[place].append(entry)

    def nearest(self, file: str) -> list[Entry]:
        return next(self._under[place] for place in _outwards(file) if place in self._under)


class Layout:
    """`given` has, by file, the path that the user named for it."""

    def __init__(self, entries: Sequence[Entry], given: Mapping[str, str]) -> None:
        self._given = given
        self._order = {entry: number for number, entry in enumerate(entries)}
        self._in_file = grouped(file_of, entries)
        self._with_jobs = {file for file, own in self._in_file.items() if any(map(is_job, own))}
        around = [entry for entry in entries if is_of_cluster(entry)]
        self._at = {entry.place: entry for entry in around}
        self._named = grouped(identity_of, around)
        deployed = [entry for entry in around if not self._is_example(file_of(entry))]
        self._for_examples, self._for_others = _contest(around), _contest(deployed)
        self._by_argument = grouped(lambda entry: given.get(file_of(entry)), around)
        lent = [entry for entry in deployed if file_of(entry) not in self._with_jobs]
        self._by_folder = grouped(lambda entry: _folder(file_of(entry)), lent)
        self._homes = {_folder(file_of(one)) for one in deployed if one.kind in POOL_KINDS}
        taken = {_folder(file) for file in self._with_jobs} - self._homes
        is_contested = any(is_of_platform(rivals.nearest("")[0]) for rivals in self._for_others[1])
        is_one_cluster = len(self._homes) == 1 and not is_contested
        self._common = [e for e in lent if is_one_cluster and _folder(file_of(e)) not in taken]
        self._met: dict[object, Context] = {}
        self._sure: dict[object, Context] = {}

    def by_what_they_meet(self) -> dict[Context, list[str]]:
        return grouped(self._meets, self._in_file)

    def objects(self, context: Context, files: Iterable[str]) -> list[Entry]:
        """That context, with the objects of those files."""
        own = (self._in_file[file] for file in files)
        return sorted(context.union(*own), key=self._order.__getitem__)

    def sure_of(self, file: str) -> Context:
        """Those of the objects that it meets which cannot be meant for another cluster."""
        own = list(filter(is_of_cluster, self._in_file[file]))
        return self._sure_beside(file).union(own) if own else self._sure_beside(file)

    def is_sure(self, entry: Entry, file: str) -> bool:
        """Whether it goes with that file, or one just like it does."""
        if (written := self._at.get(entry.place)) is None:
            return False
        sure = self._sure_beside(file)
        return written in sure or any(
            (one in sure or file_of(one) == file) and one.value == written.value
            for one in self._named[identity_of(written)]
        )

    def _sure_beside(self, file: str) -> Context:
        argument, folder, met = self._given.get(file), _folder(file), self._meets(file)
        if (key := (argument, folder, met)) not in self._sure:
            groups = [own for other, own in self._by_argument.items() if other != argument]
            if not self._is_example(file):
                groups.append(self._by_folder.get(folder, []))
                groups.append([] if folder in self._homes else self._common)
            named = grouped(identity_of, met.intersection(itertools.chain(*groups))).values()
            self._sure[key] = frozenset(one for same in named if not _differ(same) for one in same)
        return self._sure[key]

    def _meets(self, file: str) -> Context:
        """Of several objects of one name, the nearest. Only an example meets those of examples."""
        is_example = self._is_example(file)
        shared, contests = self._for_examples if is_example else self._for_others
        nearest = [rivals.nearest(file) for rivals in contests]
        if (key := (is_example, *map(id, nearest))) not in self._met:
            self._met[key] = shared.union(*nearest)
        return self._met[key]

    def _is_example(self, file: str) -> bool:
        below = _folder(file)[len(_steps(self._given.get(file, file))) :]
        return any(map(_NOT_DEPLOYED.fullmatch, below))


def _contest(entries: Sequence[Entry]) -> tuple[Context, list[_Rivals]]:
    """The objects that have their names to themselves, and the others."""
    named = grouped(_differ, grouped(identity_of, entries).values())
    shared = frozenset(entry for same in named.get(False, ()) for entry in same)
    return shared, [_Rivals(same) for same in named.get(True, ())]


def _differ(same: Sequence[Entry]) -> bool:
    first, *others = same
    is_spread = any(file_of(other) != file_of(first) for other in others)
    return is_spread and any(other.value != first.value for other in others)


def grouped(key: Callable[[T], K], items: Iterable[T]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _outwards(file: str) -> Iterable[Steps]:
    steps = _steps(file)
    return (steps[:end] for end in range(len(steps), -1, -1))


def _folder(file: str) -> Steps:
    return _steps(file)[:-1]


@functools.cache
def _steps(file: str) -> Steps:
    return PurePath(file).parts
