"""Which files of a folder may be manifests."""

import fnmatch
from collections.abc import Iterator, Sequence
from pathlib import Path

from pulumi_batchml.core.kube.documents import first_value
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.source import SUFFIXES, FileError, all_files_under, read_source

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml")


def candidates_in(folder: Path, exclude: Sequence[str]) -> tuple[list[Path], int]:
    """Those to read, and how many others there are."""
    files = all_files_under(folder)
    patches = {patch for file in files if file.name in _KUSTOMIZATIONS for patch in _patches(file)}
    kept = [
        file
        for file in files
        if file.suffix.lower() in SUFFIXES
        and not (patches and file.resolve() in patches)
        and not is_excluded(file, exclude, folder)
    ]
    return kept, len(files) - len(kept)


def is_excluded(file: Path, patterns: Sequence[str], given: Path) -> bool:
    """By its path or name, or those of a folder that it is in, up to the working or given one."""
    if not patterns:
        return False
    file, here = file.absolute(), Path.cwd()
    top = here if file.is_relative_to(here) and ".." not in file.parts else given.absolute().parent
    below = file.relative_to(top)
    paths = [below, *below.parents[:-1]]
    names = [text for path in paths for text in (path.as_posix(), path.name, str(top / path))]
    return any(fnmatch.filter(names, Path(pattern).as_posix()) for pattern in patterns)


def without_repeats(paths: Sequence[str]) -> Iterator[str]:
    """A file that is reached twice would clash with itself."""
    places = {path: Path(path).resolve() for path in paths}
    folders = {place for place in places.values() if place.is_dir()}
    seen: set[Path] = set()
    for path, place in places.items():
        is_listed = place in folders or (place.suffix.lower() in SUFFIXES and place.is_file())
        is_reached = is_listed and any(_is_reached(place, folder) for folder in folders)
        if path == "-" or not (place in seen or is_reached):
            yield path
        seen.add(place)


def _is_reached(place: Path, folder: Path) -> bool:
    steps = place.relative_to(folder).parts if folder in place.parents else ()
    return bool(steps) and all(step[0] != "." and step != "node_modules" for step in steps)


def _patches(kustomization: Path) -> Iterator[Path]:
    """A patch looks like an object, but holds only a part of one."""
    try:
        config = first_value(read_source(kustomization))
    except FileError:
        return
    for key in ("patches", "patchesStrategicMerge"):
        for patch in listed if isinstance(listed := dig(config, key), list) else ():
            if isinstance(name := dig(patch, "path") or patch, str) and name.isprintable():
                yield (kustomization.parent / name).resolve()
