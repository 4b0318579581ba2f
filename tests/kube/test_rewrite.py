import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pulumi_batchml.core.kube.documents import parse_documents
from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.core.kube.rewrite import rewrite
from pulumi_batchml.core.kube.source import Source


def patched(text, patch):
    source = Source("f.yaml", text)
    return rewrite(source, [(d, merge_patch(d.value, patch)) for d in parse_documents(source)])


@pytest.mark.parametrize(
    ("before", "patch", "after"),
    [
        ("a:   1   # é one\n", {"a": 2}, "a: 2   # é one\n"),
        ("a:  # none\nb: 1\n", {"a": {"c": 1}}, "a:  # none\n  c: 1\nb: 1\n"),
        ("a: {} # none\n", {"a": {"c": [1]}}, "a: # none\n  c:\n  - 1\n"),
        (
            "a: {é: 1,\n  c: 2, # two\n}\n",
            {"a": {"d": "on"}},
            'a: {é: 1,\n  c: 2, d: "on", # two\n}\n',
        ),
        ("a:\n  b: 1\n  # c: 2\n# next\n", {"z": 1}, "a:\n  b: 1\n  # c: 2\nz: 1\n# next\n"),
        ("a: |\n  text\n\n# end\n", {"z": 1}, "a: |\n  text\nz: 1\n\n# end\n"),
        ("a: |+\n  text\n\n", {"z": 1}, "a: |+\n  text\n\nz: 1\n"),
        ("a:\n  b: 1\n# c\nc: ~\n", {"a": None}, "# c\nc: ~\n"),
        (
            "a: &x\n  b: 1\nc: *x\n",
            {"a": {"d": 2}, "c": {"d": 2}},
            "a: &x\n  b: 1\n  d: 2\nc: *x\n",
        ),
        ("a: &x\n  b: 1\nc: *x\n", {"a": {"d": 2}}, "a: &x\n  b: 1\n  d: 2\nc:\n  b: 1\n"),
        ("a: &x 1\nc: *x\n", {"a": 2}, "a: &x 2\nc: 1\n"),
        ("a: &x {b: 1}\nc:\n  <<: *x\n", {"c": {"b": 2}}, "a: &x {b: 1}\nc:\n  <<: *x\n  b: 2\n"),
        ("a: &x {b: 1}\nc: {<<: *x}\n", {"a": {"d": 2}}, "a: &x {b: 1, d: 2}\nc: {<<: {b: 1}}\n"),
    ],
)
def test_only_the_change_shows(before, patch, after):
    assert patched(before, patch) == after


keys = st.sampled_from(["a", "b", "no", "x/y.z"])
scalars = st.sampled_from([None, 3, 0.5, "", "text", "two\nlines\n", "#", "a: b", "1e3", "- x"])
values = st.recursive(
    scalars, lambda v: st.lists(v, max_size=3) | st.dictionaries(keys, v), max_leaves=8
)
documents = st.dictionaries(keys, values, min_size=1)


@given(documents, documents, st.sampled_from([True, False, None]), st.sampled_from([2, 4]))
def test_any_value_can_become_any_other(old, new, flow, indent):
    old["twin"] = new["twin"] = next(iter(old.values()))  # Dumped as an alias.
    source = Source(
        "f.yaml", "# kept\n" + yaml.safe_dump(old, default_flow_style=flow, indent=indent)
    )
    text = rewrite(source, [(parse_documents(source)[0], new)])
    assert yaml.safe_load(text) == new
    assert text.startswith("# kept\n")
