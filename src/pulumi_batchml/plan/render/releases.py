"""Getting the pinned files of an upstream release. This is the only I/O that rendering needs."""

import hashlib
import http.client
import json
import shutil
import subprocess
import tarfile
import tempfile
import urllib.request
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import ryaml

from pulumi_batchml.core.kube.documents import parse_documents
from pulumi_batchml.core.kube.objects import Manifest, objects_in
from pulumi_batchml.core.kube.source import Source
from pulumi_batchml.errors import BatchmlError, InputError
from pulumi_batchml.locations import cache_dir, is_offline

_TIMEOUT_SECONDS = 15
_UNREADABLE = (OSError, http.client.HTTPException, tarfile.TarError, zipfile.BadZipFile, EOFError)

Reader = Callable[[str], bytes]


@dataclass(frozen=True)
class Release:
    """Files of a tagged source tree."""

    name: str
    url: str
    """What comes before a file's path."""
    go_module: str
    """The same tree as `module@version`."""
    source_key: str
    """Where users name a copy of their own."""
    digests: Mapping[str, str | None]
    """SHA-256 by path. None: it is not pinned, and is read from a source as it is."""


def load_release(release: Release, source: str | None, folder: Path) -> list[Manifest]:
    """The objects in the release's files. A relative `source` starts at `folder`."""
    pinned = {path: digest for path, digest in release.digests.items() if digest}
    if source and not pinned:
        return _unpinned_objects(_from_source(release, source, folder))
    cache = cache_dir() / "releases"
    files = {path: found for path, name in pinned.items() if (found := _cached(cache / name))}
    # A local source is always read, so that a warm cache cannot hide a wrong one.
    is_local = source is not None and "://" not in source
    if is_local or len(files) < len(release.digests):
        files = _from_source(release, source, folder) if source else _download(release)
        for path, digest in pinned.items():
            _store(cache / digest, files[path])
    # The files are pinned, and a test holds the quick reader to the exact one on them.
    read = (ryaml.loads_all(content.decode()) for content in files.values())
    return [obj for objects in read for obj in objects if obj]


def _unpinned_objects(files: Mapping[str, bytes]) -> list[Manifest]:
    objects: list[Manifest] = []
    for path, content in files.items():
        documents = parse_documents(Source(path, content.decode(errors="replace")))
        if not (found := [obj for one in documents for _, obj in objects_in(one.value)]):
            raise InputError(f"{path}: holds no Kubernetes object\n  fix: name another source")
        objects += found
    return objects


def _from_source(release: Release, source: str, folder: Path) -> dict[str, bytes]:
    location = folder / Path(source).expanduser()
    try:
        if source.startswith(("https://", "http://")):
            return _verified(release, _url_reader(source))
        if location.is_dir():
            return _verified(release, lambda path: (location / path).read_bytes())
        return _verified(release, _archive_reader(location, release))
    except _UNREADABLE as error:
        raise InputError(
            f"{release.source_key}: cannot take {release.name} from {source}: {error}\n"
            "  fix: name a checkout of that tag, its source archive, or a URL that serves its files"
        ) from None


def _download(release: Release) -> dict[str, bytes]:
    failures = []
    if not is_offline():
        try:
            return _verified(release, _url_reader(release.url))
        except _UNREADABLE as error:
            failures.append(f"{release.url}: {error}")
    try:
        tree = download_go_module(release.go_module)
        return _verified(release, lambda path: (tree / path).read_bytes())
    except OSError as error:
        failures.append(f"Go module: {error}")
    raise BatchmlError(
        f"could not download {release.name} ({'; '.join(failures)})\n"
        f"  fix: set {release.source_key} to a checkout or source archive of that tag"
    )


def download_go_module(module: str) -> Path:
    """The module's folder in Go's cache."""
    if shutil.which("go") is None:
        raise OSError("go is not installed")
    with tempfile.TemporaryDirectory() as outside_any_module:
        done = subprocess.run(
            ["go", "mod", "download", "-json", module],
            cwd=outside_any_module,
            capture_output=True,
            text=True,
            check=False,
        )
    answer = json.loads(done.stdout or "{}")
    if done.returncode:
        raise OSError(answer.get("Error") or done.stderr.strip())
    return Path(answer["Dir"])


def _verified(release: Release, read: Reader) -> dict[str, bytes]:
    files = {}
    for path, digest in release.digests.items():
        # Git on Windows changes line ends on checkout.
        files[path] = read(path).replace(b"\r\n", b"\n")
        if digest and (found := hashlib.sha256(files[path]).hexdigest()) != digest:
            raise OSError(f"{path} has SHA-256 {found}, not the pinned {digest}")
    return files


def _url_reader(base: str) -> Reader:
    def read(path: str) -> bytes:
        url = f"{base.rstrip('/')}/{path}"
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            return bytes(response.read())

    return read


def _archive_reader(archive: Path, release: Release) -> Reader:
    """Finds files below any top folder. Nothing is unpacked to disk."""
    wanted = tuple(f"/{path}" for path in release.digests)
    members: dict[str, bytes] = {}
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            members = {
                f"/{n}": zipped.read(n) for n in zipped.namelist() if f"/{n}".endswith(wanted)
            }
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                name = f"/{member.name}"
                if (
                    member.isfile()
                    and name.endswith(wanted)
                    and (file := tarred.extractfile(member))
                ):
                    members[name] = file.read()

    def read(path: str) -> bytes:
        for name, content in members.items():
            if name.endswith(f"/{path}"):
                return content
        raise OSError(f"the archive has no {path}")

    return read


def _cached(file: Path) -> bytes | None:
    try:
        content = file.read_bytes()
    except OSError:
        return None
    return content if hashlib.sha256(content).hexdigest() == file.name else None


def _store(file: Path, content: bytes) -> None:
    """A torn write is harmless, since reads are verified. So is a cache that is read-only."""
    if _cached(file) is None:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        except OSError:
            return
