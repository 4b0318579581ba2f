"""Rules about the objects themselves."""

from collections.abc import Iterator
from dataclasses import dataclass

from pulumi_batchml.check.analysis.integration_kinds import own_kinds
from pulumi_batchml.check.analysis.pool_versions import NODE_CLASS_KINDS, POOL_KINDS
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.engine import CRASHED, crash
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Fault, fault
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.core.jobs.checked_kinds import MissingTemplateError
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.kube.unknown import UndecidedError, attempt
from pulumi_batchml.core.schedulers.setup import CONFIG_MAP
from pulumi_batchml.errors import InputError

FILE_READABLE = "file-readable"


@dataclass(frozen=True)
class Unread:
    """An object that a reader gave up on."""

    entry: Entry
    error: Exception


def unread(snapshot: Snapshot) -> list[Unread]:
    return [Unread(*pair) for pair in snapshot.inventory.unreadable.items()]


@dataclass(frozen=True)
class Twins:
    """Two objects of one name, of which the later counts."""

    earlier: Entry
    entry: Entry


def twins(snapshot: Snapshot) -> list[Twins]:
    inventory = snapshot.inventory
    queues = [kind for setup in snapshot.setups for kind in setup.queue_kinds]
    others = [kind for own in own_kinds() for kind in own.cluster_wide]
    kinds = (*POOL_KINDS, *NODE_CLASS_KINDS, *queues, *others)
    sets = [named for kind in kinds for named in inventory.by_name(kind).values()]
    configs = filter(None, (setup.config_entry for setup in snapshot.setups))
    sets += [inventory.by_name(CONFIG_MAP)[entry.name] for entry in configs]
    return [Twins(*named[-2:]) for named in sets if len(named) > 1]


class UnreadFileError(InputError):
    """Stands in the inventory for a file, or a document, that gave no objects."""


class UnreadTemplateError(UnreadFileError):
    """Nothing is wrong with a template in a folder, but nothing is known of it either."""


@rule(FILE_READABLE, ERROR, unread, KUBERNETES)
def file_readable(subject: Unread, _: Snapshot) -> Iterator[Fault]:
    """A document that is not YAML or JSON, or is past a limit, is not checked. The others are. It
    cannot be waived, and the check exits with status 2. A template that was found in a folder is
    only undecided.

    Fix: correct it, render it if it is a template, or leave it out with --exclude.
    """
    if isinstance(subject.error, UnreadTemplateError):
        fix = "check what it renders to, or leave it out with --exclude"
        yield fault(subject.entry, str(subject.error), fix, severity=UNDECIDED)
    elif isinstance(subject.error, UnreadFileError):
        yield fault(subject.entry, str(subject.error), "correct it, or leave it out with --exclude")


@rule("object-valid", ERROR, unread, KUBERNETES, is_self_contained=True)
def object_valid(subject: Unread, _: Snapshot) -> Iterator[Fault]:
    """The API server or the object's controller would refuse it, so no other rule can judge it.

    Fix: correct the field that the finding names.
    """
    if isinstance(error := subject.error, UndecidedError):
        raise error
    if isinstance(error, InputError) and not isinstance(error, UnreadFileError):
        path = error.path if isinstance(error, FieldError) else ()
        yield fault(subject.entry, str(error), "correct it; until then it is not checked", path)


@rule(CRASHED, ERROR, unread, KUBERNETES)
def crashed(subject: Unread, _: Snapshot) -> Iterator[Fault]:
    """A rule or a reader failed on this object, so it has not passed. The other rules still ran.

    Fix: report it as a bug, with the object.
    """
    if not isinstance(subject.error, InputError | UndecidedError | MissingTemplateError):
        yield crash(subject.entry, "its reader", subject.error)


@rule("object-defined-twice", WARNING, twins, KUBERNETES)
def defined_twice(subject: Twins, _: Snapshot) -> Iterator[Fault]:
    """Of two pools or queues of one name, a job meets the one whose file is nearest to its own.
    Where both are as near, or are in one cluster, only the later is used.

    Fix: keep one, or name the clusters in .batchml.yaml.
    """
    earlier, later = subject.earlier, subject.entry
    if attempt(lambda: any(earlier.at(key) != later.at(key) for key in ("spec", "data"))) is True:
        problem = "differs from another of that name, and jobs were judged only against this one"
        fix = "keep one, or give each a cluster of its own under clusters in .batchml.yaml"
        yield fault(later, problem, fix, related=[earlier])
