"""CEL for the part that a change of the lock would take from one job.

The API server evaluates it for each pod, with no memory of the last. So it looks up that pod's
namespace and pool, and never goes through the list. CEL counts a text's characters whenever it
searches or compares it, which is why the lookups are in an index and not in the list itself.
"""

from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.lock import HELPERS, OWN, PLATFORM, SEPARATOR, SHARED

_FIRST_CONTROLLER = "scheduler "


def note(lock: str, key: str, otherwise: str = "''") -> str:
    return f"{lock}.metadata.?annotations[?'{key}'].orValue({otherwise})"


def entry(text: str, key: str) -> str:
    """Of a text from `as_entries`."""
    return f"{text}.split('<' + {key} + '>', 3)[?1].orValue('')"


def differ(one: str, other: str) -> str:
    """Of long texts. In a list they are compared without being counted."""
    return f"[{one}] != [{other}]"


def let(name: str, value: str, body: str) -> str:
    """A match condition cannot use a policy's variables."""
    return f"[{value}].map({name}, {body})[0]"


def team_of(namespace: str) -> str:
    """By the stored lock."""
    indexed = entry(note("oldObject", labels.INDEX), namespace)
    return f"({_is_indexed('oldObject')} ? {indexed}.split('{SEPARATOR}', 2)[0] : {namespace})"


def lost(namespace: str, pool: str, pod_labels: str) -> str:
    """The part's name as `Listing.used_by` has it, or an empty text."""
    old, new = _common("oldObject"), _common("object")
    listed = f"contains('pool ' + {pool} + '{SEPARATOR}')"
    controller = f"({differ(old, new)} ? {_lost_controller(old, new, pool, pod_labels)} : '')"
    other = let("c", controller, f"c != '' ? c : {_lost_in_namespace(namespace, pool)}")
    return (
        f"(!{old}.{listed} ? '' : object == null ? '{PLATFORM}' : "
        f"!{new}.{listed} ? 'pool ' + {pool} : {other})"
    )


def _common(lock: str) -> str:
    """A lock of an earlier release has these lines only among all the others."""
    return note(lock, labels.COMMON, note(lock, labels.PARTS))


def _lost_controller(old: str, new: str, pool: str, pod_labels: str) -> str:
    """Or a zone of the pool."""

    def lines(text: str) -> str:
        rest = f"{text}.split('\\n{_FIRST_CONTROLLER}', 2)[?1].orValue('')"
        return f"('{_FIRST_CONTROLLER}' + {rest}).split('\\n')"

    is_used = f"l.endsWith('{SEPARATOR}') || l.split('{SEPARATOR}')[3] in {pod_labels}"
    is_used += f" || l.split('{SEPARATOR}')[2] == {pool}"
    missed = let("kept", lines(new), f"{lines(old)}.filter(l, !(l in kept) && ({is_used}))")
    return f"{missed}[?0].orValue('').split('{SEPARATOR}', 2)[0]"


def _lost_in_namespace(namespace: str, pool: str) -> str:
    def goes(mark: str) -> str:
        has = f"contains('{mark}' + {pool} + '{SEPARATOR}')"
        return f"e[0].{has} && !e[1].{has}"

    main_pool = f"{pool}.split('{HELPERS}')[0]"
    name = (
        f"!e[1].startsWith(team + '{SEPARATOR}') ? "
        f"(team == {namespace} ? '' : 'namespace ' + {namespace} + ' of ') + 'team ' + team : "
        f"{goes(OWN)} ? 'queue ' + team + '-' + {main_pool} : "
        f"{goes(SHARED)} ? 'queue shared-' + {main_pool} + ' of team ' + team : ''"
    )
    changed = let("team", f"e[0].split('{SEPARATOR}', 2)[0]", name)
    both = ", ".join(_share(lock, namespace, pool) for lock in ("oldObject", "object"))
    return let("e", f"[{both}]", f"e[0] in ['', e[1]] ? '' : {changed}")


def _share(lock: str, namespace: str, pool: str) -> str:
    """The namespace's entry in the index. For a lock of an earlier release, which had neither an
    index nor adopted namespaces, as much of an entry as concerns that pool."""

    def lists(text: str) -> str:
        # The cost of `contains` is the product of both lengths.
        return f"size({note(lock, labels.PARTS)}.split({text}, 2)) == 2"

    place = f"'{SEPARATOR}' + {namespace} + '{SEPARATOR}'"
    queue = f"{place} + {pool} + '{SEPARATOR}'"
    pools = (pool, f"{pool}.split('{HELPERS}')[0]")
    is_shared = " || ".join(lists(f"'queue shared-' + {one} + {queue}") for one in pools)
    mark = f"({is_shared} ? '{SHARED}' : '{OWN}')"
    team = f"{namespace} + '{SEPARATOR}'"
    is_team = lists(f"{place} + '{SEPARATOR}'")
    earlier = f"{lists(queue)} ? {team} + {mark} + {pool} + '{SEPARATOR}' : {is_team} ? {team} : ''"
    return f"({_is_indexed(lock)} ? {entry(note(lock, labels.INDEX), namespace)} : {earlier})"


def _is_indexed(lock: str) -> str:
    return f"{lock}.metadata.?annotations[?'{labels.INDEX}'].hasValue()"
