"""Patches of a pod's containers and volumes, which merge by name as kubectl's strategic merge does.

Unlike there, a list that is whole replaces ours: users drop and rename things by restating it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig, merge_patch
from pulumi_batchml.errors import suggest
from pulumi_batchml.spec.base import SpecError

_CONTAINER_LISTS = ("initContainers", "containers")
_MERGE_KEYS = {
    "env": "name",
    "ports": "containerPort",
    "volumeDevices": "devicePath",
    "volumeMounts": "mountPath",
}
_DIRECTIVE = "$patch"
_REPLACE_LIST = {_DIRECTIVE: "replace"}
_NAMES_OF_SOURCES = ("name", "secretName", "claimName", "path")

Merge = Callable[[Manifest, Manifest, KeyPath], Manifest]


def as_merge_patch(target: Any, patch: Any, path: KeyPath) -> Any:
    """`patch` with each list of a pod spec as it is to become. `path` is for errors."""
    if not (isinstance(target, Mapping) and isinstance(patch, Mapping)):
        return patch
    if "containers" not in target:
        return {k: as_merge_patch(target.get(k), one, (*path, k)) for k, one in patch.items()}
    result = dict(patch)
    has_volumes = patch.get("volumes", True) not in (None, [], ())
    for key in [key for key in _CONTAINER_LISTS if isinstance(patch.get(key), list | tuple)]:
        ours, given = target.get(key) or [], _entries(patch[key], (*path, key))
        # Without their volumes, our mounts cannot be meant to stay.
        compared = ours if has_volumes else [one | {"volumeMounts": []} for one in ours]
        if not _are_whole_containers(compared, given):
            result[key] = _merged(ours, given, "name", _container, (*path, key))
            _check_images(ours, result[key], (*path, key))
    if isinstance(patch.get("volumes"), list | tuple):
        ours, given = target.get("volumes") or [], _entries(patch["volumes"], (*path, "volumes"))
        result["volumes"] = given = [_with_our_files(one, ours) for one in given]
        if not _are_whole_volumes(ours, given, {**target, **result}):
            result["volumes"] = _merged(ours, given, "name", _volume, (*path, "volumes"))
    return result


def with_nulls(patch: Any) -> Any:
    """Some Pulumi versions turn a null in the config into an empty string."""
    if isinstance(patch, Mapping):
        return {key: with_nulls(item) for key, item in patch.items()}
    return None if patch == "" else patch


def _are_whole_containers(ours: Sequence[Manifest], given: Sequence[Manifest]) -> bool:
    if not all(one.get("image") and one.get("name") and not _has_directive(one) for one in given):
        return False
    if not (ours and given):
        return True
    same = [(old, new) for old in ours for new in given if old["name"] == new["name"]]
    if same:
        return all(_restates(*pair) or _runs_another_program(*pair) for pair in same)
    return any(_is_renamed(old, new) for old in ours for new in given)


def _has_directive(container: Manifest) -> bool:
    lists = (container.get(key) for key in _MERGE_KEYS)
    inner = [entry for one in lists if isinstance(one, list | tuple) for entry in one]
    return any(dig(one, _DIRECTIVE) for one in (container, *inner))


def _is_renamed(old: Manifest, new: Manifest) -> bool:
    """Otherwise it is a sidecar, which neither listens on a port of ours nor runs our program."""
    words = [*(new.get("command") or ()), *(new.get("args") or ())]
    program = (old.get("command") or old.get("args") or [None])[-1]
    return bool(_ports(old) & _ports(new)) or (_restates(old, new) and program in words)


def _restates(old: Manifest, new: Manifest) -> bool:
    return bool(new.get("command") or new.get("args")) and not _lost_mounts(old, new)


def _runs_another_program(old: Manifest, new: Manifest) -> bool:
    """One that names no file of the mounts that it leaves out."""
    ours, command = old.get("command"), new.get("command")
    if not isinstance(command, list | tuple) or (ours and list(command[: len(ours)]) == ours):
        return False
    words = str([new["command"], new.get("args")])
    return not any(f"{path}/" in words for path in _lost_mounts(old, new))


def _lost_mounts(old: Manifest, new: Manifest) -> list[str]:
    """A mount is kept if its volume or its path is."""
    kept = [dig(one, key) for one in _mounts(new) for key in ("name", "mountPath")]
    return [
        m["mountPath"] for m in _mounts(old) if m["name"] not in kept and m["mountPath"] not in kept
    ]


def _ports(container: Manifest) -> set[str]:
    ports = container.get("ports")
    return {str(dig(one, "containerPort")) for one in ports} if isinstance(ports, list) else set()


def _mounts(container: Manifest) -> Sequence[Any]:
    mounts = container.get("volumeMounts")
    return mounts if isinstance(mounts, list | tuple) else ()


def _are_whole_volumes(ours: Sequence[Manifest], given: Sequence[Manifest], pod: Manifest) -> bool:
    """Whether they hold every one of ours that is still mounted, and each says what it is."""
    containers = (one for key in _CONTAINER_LISTS for one in pod.get(key) or ())
    mounted = [dig(m, "name") for one in containers if isinstance(one, dict) for m in _mounts(one)]
    for old in ours:
        new = next((one for one in given if one.get("name") == old["name"]), None)
        if (old["name"] in mounted) if new is None else _lacks_source(old, new):
            return False
    return not any(_DIRECTIVE in one for one in given)


def _with_our_files(volume: Manifest, ours: Sequence[Manifest]) -> Manifest:
    """The files of our code change between releases, so a restated list of them goes stale."""
    name, listed = dig(volume, "configMap", "name"), dig(volume, "configMap", "items") or ()
    own = next((one for one in ours if name and dig(one, "configMap", "name") == name), None)
    items = dig(own, "configMap", "items") if own and own["name"] == volume.get("name") else None
    is_stale = items and not all(item in listed for item in items)
    return _plain(volume, {"configMap": {"items": items}}, ()) if is_stale else volume


def _lacks_source(old: Manifest, new: Manifest) -> bool:
    sources = new.keys() - {"name"}
    return not sources or any(
        dig(old, source, key) and not dig(new, source, key)
        for source in sources
        for key in _NAMES_OF_SOURCES
    )


def _merged(
    ours: Sequence[Manifest], given: Sequence[Manifest], key: str, merge: Merge, path: KeyPath
) -> list[Manifest]:
    """New entries come last, so that ours stays the pod's default container."""
    if _REPLACE_LIST in given:
        return [one for one in given if one != _REPLACE_LIST]
    merged = {one[key]: one for one in ours}
    for index, entry in enumerate(given):
        directive, own = entry.get(_DIRECTIVE), {k: v for k, v in entry.items() if k != _DIRECTIVE}
        if not isinstance(name := own.get(key), str | int):
            known = ", ".join(map(str, merged)) or "none"
            fix = f"give its {key}; the object has {known}"
            raise SpecError(f"has no {key}, by which this list is merged", fix, *path, index)
        if directive == "delete":
            if merged.pop(name, None) is None:
                fix = suggest(str(name), map(str, merged))
                raise SpecError(f"there is no {name} to delete", fix, *path, index)
        elif directive in (None, "replace"):
            old = {} if directive else merged.get(name, {})
            merged[name] = merge(old, with_nulls(own), (*path, index))
        else:
            fix = "write delete or replace"
            raise SpecError(f"{directive!r} is not supported", fix, *path, index, _DIRECTIVE)
    return list(merged.values())


def _plain(old: Manifest, new: Manifest, _: KeyPath) -> Manifest:
    merged: Manifest = merge_patch(old, new)
    return merged


def _container(old: Manifest, new: Manifest, path: KeyPath) -> Manifest:
    lists = {
        name: _merged(
            old.get(name) or [], _entries(new[name], (*path, name)), key, _plain, (*path, name)
        )
        for name, key in _MERGE_KEYS.items()
        if isinstance(new.get(name), list | tuple)
    }
    return _plain(old, new | lists, path)


def _volume(old: Manifest, new: Manifest, path: KeyPath) -> Manifest:
    """A volume has one source, so another takes the place of ours."""
    return _plain({k: one for k, one in old.items() if k in new or len(new) == 1}, new, path)


def _entries(given: Sequence[Any], path: KeyPath) -> Sequence[Manifest]:
    for index in [index for index, one in enumerate(given) if not isinstance(one, dict)]:
        raise SpecError("is not a mapping", "write it like {name: ...}", *path, index)
    return given


def _check_images(ours: Sequence[Manifest], merged: Sequence[Manifest], path: KeyPath) -> None:
    names = [one["name"] for one in ours]
    for name in [one.get("name") for one in merged if not one.get("image")]:
        is_misspelt = bool(names) and name not in names
        fix = suggest(str(name), names) if is_misspelt else "give it one"
        raise SpecError(f"container {name} would have no image", fix, *path)
