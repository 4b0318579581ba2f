import functools
import hashlib
import http.server
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from pulumi_batchml.core.kube.documents import parse_trusted
from pulumi_batchml.errors import BatchmlError, InputError
from pulumi_batchml.integrations.kinds.kubeflow import operator as training_operator
from pulumi_batchml.locations import cache_dir
from pulumi_batchml.plan.render.releases import Release, load_release
from tests.support import upstream

CONTENT = b"kind: Example\n"
RELEASE = Release("example v1", "", "", "source", {"a/b.yaml": hashlib.sha256(CONTENT).hexdigest()})
OBJECTS = [{"kind": "Example"}]


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setenv("BATCHML_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", "")  # So that nothing falls back to Go.
    (tmp_path / "example-1/a").mkdir(parents=True)
    (tmp_path / "example-1/a/b.yaml").write_bytes(CONTENT)
    return tmp_path / "example-1"


@pytest.fixture
def served(tree, monkeypatch):
    monkeypatch.setenv("BATCHML_OFFLINE", "0")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tree)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield replace(RELEASE, url=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_download_is_cached_and_the_cache_is_verified(served, tree):
    assert load_release(served, None, tree) == OBJECTS
    (cached,) = (tree.parent / "cache/releases").iterdir()
    cached.write_bytes(b"kind: Tampered\n")
    assert load_release(served, None, tree) == OBJECTS
    shutil.rmtree(tree)
    assert load_release(served, None, tree) == OBJECTS


def test_download_with_another_digest_is_refused(served, tree):
    (tree / "a/b.yaml").write_bytes(b"kind: Other\n")
    with pytest.raises(BatchmlError, match=r"(?s)not the pinned.*fix: set source"):
        load_release(served, None, tree)


def test_source_may_be_a_url(served, tree):
    assert load_release(RELEASE, served.url + "/", tree) == OBJECTS


@pytest.mark.parametrize("archive", [None, "gztar", "zip"])
def test_source_may_be_a_folder_or_an_archive(tree, archive):
    source = archive and shutil.make_archive(
        tree.parent / "release", archive, tree.parent, tree.name
    )
    assert load_release(RELEASE, source or tree.name, tree.parent) == OBJECTS


@pytest.mark.parametrize("source", ["absent", "a", "a/b.yaml"])
def test_wrong_source_is_refused_even_with_a_warm_cache(tree, source):
    load_release(RELEASE, ".", tree)
    with pytest.raises(InputError, match="cannot take example v1"):
        load_release(RELEASE, source, tree)


def test_pinned_crds_are_upstreams():
    files = upstream.crd_files("training-operator")
    digests = {hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    assert len(digests) == 6
    assert digests <= set(training_operator.RELEASE.digests.values())


def test_the_quick_reader_reads_the_pinned_files_as_the_exact_one():
    release = training_operator.RELEASE
    quick = load_release(release, None, Path())
    files = (cache_dir() / "releases" / digest for digest in release.digests.values())
    assert quick == [obj for file in files for obj in parse_trusted(file.read_bytes())]
