"""Which files of a folder may be manifests."""

import fnmatch
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pulumi_batchml.check import kustomize
from pulumi_batchml.core.kube.source import SUFFIXES, all_files_under


@dataclass(frozen=True)
class Listing:
    manifests: list[Path]
    overlays: list[Path]
    others: int


def listing_of(folder: Path, exclude: Sequence[str]) -> Listing:
    files = all_files_under(folder)
    overlays = {file for file in files if file.name in kustomize.NAMES}
    patches = {patch for file in overlays for patch in kustomize.patches_of(file)}
    is_of_chart = functools.cache(_holds_chart_templates)
    kept = [
        file
        for file in files
        if file.suffix.lower() in SUFFIXES
        and not (patches and file.resolve() in patches)
        and not (is_of_chart(file.parent) or is_excluded(file, exclude, folder))
    ]
    return Listing(kept, [file for file in kept if file in overlays], len(files) - len(kept))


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


def _holds_chart_templates(folder: Path) -> bool:
    folder = folder.resolve()
    return any(
        one.name == "templates" and one.with_name("Chart.yaml").is_file()
        for one in (folder, *folder.parents)
    )
