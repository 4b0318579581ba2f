"""Following a finding's advice, one alternative at a time."""

import functools
import re
from collections import Counter

from tests.rules.advice.edits import JOBS, Reader, closed, opened, reference
from tests.rules.advice.scenes import STACK

_NOUNS = {
    JOBS: r"\b(jobs?|pods?|roles?)\b",
    "^(PodGroup|Workload|Pod)/": r"\bjob\b",
    "Runtime/": r"\b(pods?|roles?)\b",
    f"^{STACK}/": r"\b(pools|teams|guard|cluster|scheduler|karpenter)\.\w",
}


def alternatives(fix):
    return re.split(r", or |; (?=with the annotation)", fix)


def readings(alternative, quotes):
    """The first quote that is all of it, the words in its holes, and each edit that it allows."""
    for quote, edits in quotes.items():
        if match := re.fullmatch(_pattern(quote), alternative):
            return quote, match.groupdict(), edits if isinstance(edits, list) else [edits]
    raise AssertionError("no quote covers it")


@functools.cache
def _pattern(quote):
    """A hole takes one word or value. `<object>` takes Kind/name, and `<words>` any text."""
    holes = {"object": r"[A-Z]\w*/\S+", "words": ".+"}
    value = r"\S+|\{.*\}|\[.*\]"
    return re.sub(r"<(\w+)>", lambda m: f"(?P<{m[1]}>{holes.get(m[1], value)})", re.escape(quote))


def follow(scene, before, finding, words, edit):
    """Fails unless the edit is to what the fix names, and the finding goes with no new one."""
    fault, objects = finding.fault, opened(scene.bad)
    own = [one for one in objects if reference(one) == fault.object]
    reader = Reader(fault, words, objects, scene.good, opened(scene.bad), own)
    edit(reader)
    for one in (one for one in reader.untouched if one not in objects):
        assert _is_named(one, fault), f"it does not name {reference(one)}"
    after = scene.judge(closed(objects))
    others = Counter((one.rule, one.severity) for one in before if one is not finding)
    new = Counter((one.rule, one.severity) for one in after) - others
    for found in after:
        is_lesser = found.rule != finding.rule or found.severity == "undecided" != finding.severity
        is_expected = found.rule in reader.expected and is_lesser and found.severity != "error"
        assert is_expected or (found.rule, found.severity) not in new, f"it leads to {found}"


def _is_named(obj, fault):
    """By its name, or as `the pool` or `that queue` if the finding lists it."""
    name, kind = obj["metadata"].get("name"), obj["kind"]
    if reference(obj) == fault.object or f"{kind}/{name}" in fault.fix:
        return True
    nouns = [noun for kinds, noun in _NOUNS.items() if re.search(kinds, reference(obj))]
    nouns += [re.findall(r"[A-Z][a-z]*", kind)[-1], rf"(?<![\w-]){re.escape(name)}(?![\w-])"]
    is_in_sight = kind == STACK or reference(obj) in fault.related
    return is_in_sight and bool(re.search("|".join(nouns), fault.fix, re.IGNORECASE))
