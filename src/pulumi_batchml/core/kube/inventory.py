"""Objects from anywhere, indexed by what they are."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig, name_of
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.kube.unknown import Unknown

Kind = tuple[str, str]
"""An API group and a kind. The version is left out, so that older ones are found too."""

DEFAULT_NAMESPACE = "default"


class Place(Protocol):
    """Where an object came from."""

    @property
    def file(self) -> str: ...

    def line(self, path: KeyPath) -> int | None: ...


@dataclass(frozen=True, eq=False)
class FixedPlace:
    """For an object that is not written out there, but follows from what is."""

    file: str
    at: int | None = None

    def line(self, path: KeyPath) -> int | None:
        return self.at


class Entry:
    """An object, and how a finding names it."""

    __slots__ = ("kind", "name", "namespace", "place", "reference", "runs_hooks", "value")

    def __init__(
        self,
        value: Manifest,
        place: Place | None = None,
        *,
        reference: str | None = None,
        runs_hooks: bool | None = None,
    ) -> None:
        self.value, self.place = value, place
        self.kind: Kind = (str(value.get("apiVersion")).rpartition("/")[0], value["kind"])
        self.name = name_of(value)
        namespace = dig(value, "metadata", "namespace")
        self.namespace = None if namespace is None else str(namespace) or None
        self.reference = reference or f"{value['kind']}/{self.name}"
        self.runs_hooks = runs_hooks
        """Whether Helm's hooks run when it is installed, if that is known."""

    def __repr__(self) -> str:
        return f"<{self.reference}>"

    @property
    def labels(self) -> Mapping[str, Any]:
        return _mapping(dig(self.value, "metadata", "labels"))

    @property
    def annotations(self) -> Mapping[str, Any]:
        return _mapping(dig(self.value, "metadata", "annotations"))

    def at(self, *path: str | int) -> Any:
        return dig(self.value, *path)

    def shares_namespace(self, namespace: str | None) -> bool:
        """An object that names no namespace goes to whichever it is applied in."""
        return None in (self.namespace, namespace) or self.namespace == namespace


class Inventory:
    """Of two objects of one name, lookups give the later, as applying them in order would."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = tuple(entries)
        self.unreadable: dict[Entry, Exception] = {}
        """What the readers could not make sense of, and why."""
        self._by_kind: dict[Kind, list[Entry]] = {}
        self._by_name: dict[Kind, dict[str, list[Entry]]] = {}
        self._by_place: dict[Kind, dict[tuple[str, str | None], Entry]] = {}
        for entry in self.entries:
            self._by_kind.setdefault(entry.kind, []).append(entry)

    def of(self, *kinds: Kind) -> Sequence[Entry]:
        if len(kinds) == 1:
            return self._by_kind.get(kinds[0], ())
        return [entry for kind in kinds for entry in self._by_kind.get(kind, ())]

    def find(self, kind: Kind, name: str, namespace: str | None = None) -> Entry | None:
        if kind not in self._by_place:
            self._by_place[kind] = {(e.name, e.namespace): e for e in self.of(kind)}
        if found := self._by_place[kind].get((name, namespace)):
            return found
        if namespace is not None:
            return self._by_place[kind].get((name, None))
        return next(reversed(self.by_name(kind).get(name, ())), None)

    def by_name(self, kind: Kind) -> Mapping[str, Sequence[Entry]]:
        if kind not in self._by_name:
            self._by_name[kind] = {}
            for entry in self.of(kind):
                self._by_name[kind].setdefault(entry.name, []).append(entry)
        return self._by_name[kind]

    def reading(self, entry: Entry) -> "_Reading":
        """Sets an object that cannot be read aside, so that it hides no other."""
        return _Reading(self.unreadable, entry)


class ForeignFieldError(FieldError):
    """A fault in another object, which the one being read depends on."""

    def __init__(self, entry: Entry, error: FieldError) -> None:
        super().__init__(error.path, error.problem)
        self.entry = entry


class _Reading:
    def __init__(self, unreadable: dict[Entry, Exception], entry: Entry) -> None:
        self._unreadable, self._entry = unreadable, entry

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> bool:
        if isinstance(error, Exception):
            blamed = error.entry if isinstance(error, ForeignFieldError) else self._entry
            self._unreadable.setdefault(blamed, error.with_traceback(None))
        return isinstance(error, Exception)


def _mapping(value: object) -> Mapping[str, Any]:
    return cast(Manifest, value) if isinstance(value, dict | Unknown) else {}
