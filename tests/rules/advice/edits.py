"""What a reader does to their objects. `<name>` in an argument is that part of the quoted fix."""

import contextlib
import json
import re
from dataclasses import dataclass, field, replace

import yaml

from pulumi_batchml.check.rules.finding import Fault
from pulumi_batchml.core.kube.objects import mappings_in, merge_patch

# What follows one of these in a path is one key, whatever dots it has.
_LAST_KEY = re.compile(
    r"((?:.*?\.)??(?:limits|requests|hard|capability|deserved|labels|nodeLabels|annotations"
    r"|nodeSelector|properties|sparkConf))\.(.+)"
)
JOBS = r"^(\w*Job|RayCluster|RayService|SparkApplication|JobSet|LeaderWorkerSet)/"


@dataclass(frozen=True)
class Reader:
    """Someone who has a finding before them, and changes `objects` in place."""

    fault: Fault
    words: dict[str, str]
    objects: list
    good: list | None
    untouched: list
    """As they were. Each that then differs must be named in the fix."""
    chosen: list
    """What the next edit is made to. At first, the finding's own object."""
    expected: set = field(default_factory=set)
    """The rules that may warn afterwards."""

    def fill(self, value):
        if callable(value):
            return value(self)
        if isinstance(value, dict):
            return {self.text(key): self.fill(one) for key, one in value.items()}
        if isinstance(value, list):
            return [self.fill(one) for one in value]
        if isinstance(value, str) and re.fullmatch(r"<\w+>", value):
            return yaml.safe_load(self.text(value))
        return self.text(value) if isinstance(value, str) else value

    def text(self, template):
        return re.sub(r"<([a-z]+)>", lambda hole: self.words[hole[1]], template)

    def pods(self):
        """Each pod template."""
        for obj in self.chosen:
            for _, one in list(mappings_in(obj)):
                if isinstance(one.get("spec"), dict) and "containers" in one["spec"]:
                    yield one


def reference(obj):
    return f"{obj['kind']}/{obj['metadata'].get('name')}"


def identity(obj):
    return reference(obj), obj["metadata"].get("namespace")


def said(pattern):
    """A value that the finding's problem gives."""
    return lambda reader: yaml.safe_load(re.search(pattern, reader.fault.problem)[1])


def put(path, value):
    """Merges the value in. In a path, `*` is each item, and `**` wherever the next key is."""
    return lambda reader: _put_in(reader.chosen, path, value, reader)


def in_pods(path, value):
    return lambda reader: _put_in(list(reader.pods()), path, value, reader)


def assign(field, value):
    """Replaces a field that is given by its whole path, by the end of that, or as a flag."""

    def edit(reader):
        name, pointed = reader.text(field), reader.fault.path
        if name.startswith("-"):
            return set_flag(name, value)(reader)
        if f".{'.'.join(map(str, pointed))}".endswith(f".{name}"):
            places = _places(reader.chosen, pointed)
        elif name.startswith(("spec.", "metadata.")):
            places = _places(reader.chosen, _steps(name))
        else:
            places = list(_places(reader.chosen, _steps(f"**.{name}")))
            places = places or _places(reader.chosen, _steps(f"spec.{name}"))
        for holder, key in places:
            if value is None:
                del holder[key]
            else:
                is_text = isinstance(holder.get(key), str) or "sparkConf" in pointed
                new = reader.fill(value)
                holder[key] = json.dumps(new).strip('"') if is_text else new
        return None

    return edit


def set_flag(flag, value):
    """In each command that has it, or else for torchrun. None removes it."""

    def edit(reader):
        name = reader.text(flag)
        written = "(?<![\\w-])" + re.sub(r"(?<=\w)[-_]", "[-_]", name) + r"[= ][^\s']+"
        text = "" if value is None else f"{name}={reader.fill(value)}"
        if re.search(written, str(reader.chosen)):
            text = text if name.startswith("--") else text.replace("=", " ")
            return rewrite(written, text)(reader)
        for _, holder in mappings_in(reader.chosen):
            if holder.get("command", [None])[0] == "torchrun":
                holder["command"].insert(1, text)
        return rewrite("torchrun ", f"torchrun {text} ")(reader)

    return edit


def drop(key):
    return put(f"**.{key}", None)


def append(path, value):
    def edit(reader):
        for holder, key in _places(reader.chosen, _steps(reader.text(path))):
            holder[key] = [*holder.get(key, ()), reader.fill(value)]

    return edit


def take_out(word):
    """Removes the items of lists that have it."""

    def edit(reader):
        for _, holder in list(mappings_in(reader.chosen))[::-1]:
            for items in holder.values():
                if isinstance(items, list):
                    items[:] = [one for one in items if str(reader.fill(word)) not in str(one)]

    return edit


def rewrite(old, new):
    """Replaces a pattern in keys and in values."""

    def changed(value, pattern, text):
        if isinstance(value, dict):
            return {changed(k, pattern, text): changed(v, pattern, text) for k, v in value.items()}
        if isinstance(value, list):
            return [changed(one, pattern, text) for one in value]
        return re.sub(pattern, text, value) if isinstance(value, str) else value

    def edit(reader):
        for obj in reader.chosen:
            made = changed(obj, str(reader.fill(old)), str(reader.fill(new)))
            obj.clear()
            obj.update(made)

    return edit


def create(*objects):
    """Each replaces the object of its name, if its namespace has one."""

    def edit(reader):
        for new in opened(reader.fill(list(objects))):
            reader.objects[:] = [one for one in reader.objects if identity(one) != identity(new)]
            reader.objects.append(new)

    return edit


def delete(reader):
    reader.objects[:] = [one for one in reader.objects if one not in reader.chosen]


def on(pattern, *edits):
    """Edits other objects, by `Kind/name`: those that the finding lists, if it lists any."""

    def edit(reader):
        found = [one for one in reader.objects if re.search(reader.text(pattern), reference(one))]
        in_sight = (reader.fault.object, *reader.fault.related)
        listed = [one for one in found if reference(one) in in_sight]
        assert found, f"there is no {reader.text(pattern)}"
        then(*edits)(replace(reader, chosen=listed or found))

    return edit


def then(*edits):
    def edit(reader):
        for one in edits:
            one(reader)

    return edit


def given(*edits):
    """What the cluster must have already for this alternative to be open, and its case lacks."""

    def edit(reader):
        then(*edits)(reader)
        reader.untouched[:] = opened(closed(reader.objects))

    return edit


def leaves(*rules):
    """Warnings about other faults, which the finding hid or which the edit puts in sight."""
    return lambda reader: reader.expected.update(rules)


def as_in_good(reader):
    """The case's good input is the edit, and so differs only in what the finding speaks of."""
    good = opened(reader.good)
    before, after = ({reference(one): one for one in some} for some in (reader.objects, good))
    text = f"{reader.fault.problem} {reader.fault.fix}"
    for name in before.keys() & after.keys():
        for words in _differences(before[name], after[name]):
            assert any(str(word) in text for word in words), f"nothing says to change {words}"
    reader.objects[:] = good


def opened(value):
    """A copy in which JSON texts, such as a scheduler's config, can be edited too."""
    if isinstance(value, dict):
        return {key: opened(one) for key, one in value.items()}
    if isinstance(value, list):
        return [opened(one) for one in value]
    if isinstance(value, str) and value.startswith(('{"', "[{")):
        with contextlib.suppress(ValueError):
            return {"json": json.loads(value)}
    return value


def closed(value):
    if isinstance(value, dict):
        is_text = list(value) == ["json"]
        return json.dumps(value["json"]) if is_text else {k: closed(v) for k, v in value.items()}
    return [closed(one) for one in value] if isinstance(value, list) else value


def _put_in(roots, path, value, reader):
    places = list(_places(roots, _steps(reader.text(path))))
    assert places, f"there is no {reader.text(path)}"
    for holder, key in places:
        if value is None:
            holder.pop(key, None)
        else:
            old = holder[key] if isinstance(holder, list) else holder.get(key)
            holder[key] = merge_patch(old, reader.fill(value))


def _steps(path):
    if split := _LAST_KEY.fullmatch(path):
        return [*_steps(split[1]), split[2]]
    return [int(step) if step.isdigit() else step for step in re.split(r"[].[]+", path.rstrip("]"))]


def _places(holders, steps):
    step, *rest = steps
    for holder in holders:
        if step == "**":
            yield from _places([one for _, one in mappings_in(holder) if rest[0] in one], rest)
        elif step == "*":
            yield from _places(holder.values() if isinstance(holder, dict) else holder, rest)
        elif not rest:
            yield holder, step
        else:
            is_index = isinstance(step, int)
            yield from _places([holder[step] if is_index else holder.setdefault(step, {})], rest)


def _differences(old, new, key=None):
    """For each place that differs, its key and the words of its two values."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old.keys() | new.keys():
            yield from _differences(old.get(name), new.get(name), name)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from _differences(*pair, key)
    elif old != new:
        words = (re.findall(r"[\w.]+", one) if isinstance(one, str) else () for one in (old, new))
        yield key, *set(next(words)).symmetric_difference(next(words))
