"""The quick reader gives what the exact one does: values, lines and refusals."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_batchml.core.kube import manifests, source
from pulumi_batchml.core.kube.documents import parse_documents
from pulumi_batchml.core.kube.fast_yaml import UNSURE, parse_quickly
from pulumi_batchml.core.kube.lines import BlockText
from pulumi_batchml.core.kube.manifests import read_entries
from pulumi_batchml.core.kube.source import Source, read_source
from pulumi_batchml.errors import InputError
from tests.kube.test_documents import BOMB
from tests.support import upstream
from tools.sample_jobs import cluster, jobs

keys = st.sampled_from(["a", "b", "spec", "x.io/y", "with space", "a:b", "#c", "-"])
scalars = st.sampled_from(
    [
        "text",
        "a: b",
        "#",
        "- x",
        "two\nb: lines\n- c\n",
        "",
        "12:30",
        "long " * 30,
        1,
        2.5,
        True,
        None,
    ]
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=14,
)
documents = st.dictionaries(keys, values, min_size=1, max_size=4)
PIECES = [
    "a: 1", "a: 2", "b:", "  a: 1", "  a: x", "  c: 12:30", "- a: 1", "  - x", "# a: 1",
    "c: x # y: z", "d: |", "  # e: f", "e: {a, b}", "e: {a: 1, a: 2}", 'f: "\\x3a"', "? g",
    "h: &x {a: 1}", "i: *x", "<<: {a: 3}", "j: 2026-01-02", "k: =", "l: 0o7", "m: 010", "n: yes",
    "1: a", "'1': b", "o: '#:'",
]  # fmt: skip


def exactly(text):
    return parse_documents(Source("f.yaml", text))


@settings(max_examples=3000)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6))
def test_quick_values_are_the_exact_ones(lines):
    text = "\n".join(lines) + "\n"
    if (value := parse_quickly(text)) is not UNSURE:
        assert [one.value for one in exactly(text)] == ([] if value is None else [value])


def test_ordinary_files_take_the_quick_way():
    for file in upstream.example_files(upstream.SPARK):
        assert parse_quickly(file.read_text()) == exactly(file.read_text())[0].value


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps])
def test_the_benchmarks_jobs_never_need_the_exact_parser(dump, monkeypatch):
    objects = json.loads(json.dumps(cluster() + jobs(8)))  # With no object shared, so no anchors.
    monkeypatch.setattr(manifests, "parse_documents", lambda _: pytest.fail("parsed exactly"))
    assert [entry.value for entry in read("".join(f"---\n{dump(o)}\n" for o in objects))] == objects


def test_lines_in_block_style_never_need_the_exact_parser(monkeypatch):
    monkeypatch.setattr(manifests, "parse_documents", lambda _: pytest.fail("parsed exactly"))
    (entry,) = read(f"{GOOD}spec:\n  items:\n    - a: 1\n    - a: 2\n")
    assert entry.place.line(("spec", "items", 1, "a")) == 8


def paths_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths_in(item, (*path, key))


@settings(max_examples=400)
@given(documents, st.sampled_from([False, None, True]), st.integers(2, 4))
def test_quick_lines_are_the_exact_ones(value, flow, indent):
    text = "# a: 1\n" + yaml.safe_dump(
        value, default_flow_style=flow, indent=indent, sort_keys=False
    )
    (document,) = exactly(text)
    for path in paths_in(document.value):
        for asked in (path, (*path, "absent")):
            assert BlockText(text).line(asked) in (None, document.line(asked))


def read(text):
    return list(read_entries(Source("f.yaml", text)))


GOOD = "apiVersion: v1\nkind: A\nmetadata:\n  name: a\n"


@pytest.mark.parametrize(
    ("broken", "line", "problem"),
    [
        ("kind: B\nspec: 1\nkind: C\n", 8, "the key kind is already on line 6"),
        ('{"kind": "B",\n "kind": "C"}\n', 7, "the key kind is already on line 6"),
        ("kind: B\nname: {{ .Values.name }}\n", 7, "unrendered template"),
        ("{{- if .Values.on }}\nkind: B\n{{- end }}\n", 6, "unrendered template"),
        ("kind: B\na:\n\tb: 1\n", 8, "tab"),
        ("apiVersion: v1\nmetadata: {}\n", 6, "no kind"),
        ("kind: B\na: !!bool foo\n", 6, "is not YAML"),
        (BOMB, None, "expands to more than"),
        ("a: " + "[" * 100_000 + "\n", 6, "more than 100 levels"),
        ("- " * 100_000 + "a\n", 6, "more than 100 levels"),
        ('{"a":' * 101 + "1" + "}" * 101 + "\n", 6, "more than 100 levels"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_document_is_named_and_hides_no_other(broken, line, problem):
    first, error, last = read(f"{GOOD}---\n{broken}---\n{GOOD}")
    assert problem in error.problem
    assert line in (None, error.line)
    assert (first.reference, last.reference) == ("A/a", "A/a")
    assert last.place.line(("metadata", "name")) == 10 + broken.count("\n")


def test_lines_in_lists_and_json():
    listed = {"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(GOOD)] * 2}
    for text in (json.dumps(listed, indent=2), yaml.safe_dump(json.loads(json.dumps(listed)))):
        lines = [entry.place.line(("metadata", "name")) for entry in read(text + "\n")]
        assert lines == [n for n, line in enumerate(text.split("\n"), 1) if "name" in line]


def test_joined_files(tmp_path):
    (file := tmp_path / "f.yaml").write_bytes(f"---\n{GOOD}".encode("utf-8-sig") * 2)
    assert [entry.name for entry in read_entries(read_source(file))] == ["a", "a"]
    one = json.dumps(yaml.safe_load(GOOD))
    first, error, last = read(f"{one}{one[:-2]}\n{one}\n")
    assert (first.name, error.line, last.name) == ("a", 1, "a")


def test_directives_and_end_marks():
    assert [entry.name for entry in read(f"%YAML 1.1\n---\n{GOOD}...\n---\n{GOOD}...\n")] == [
        "a",
        "a",
    ]


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (file := tmp_path / "huge.yaml").open("wb") as handle:
        handle.truncate(source.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than 512 MiB"):
        read_source(file)
