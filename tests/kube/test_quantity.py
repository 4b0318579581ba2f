import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity as official

from pulumi_batchml.core.kube.quantity import format_quantity, parse_quantity
from pulumi_batchml.errors import InputError


@pytest.mark.parametrize(
    ("text", "thousandths"),
    [(8, 8000), (0.5, 500), ("100u", 1), ("1e3", 10**6), ("1E", 10**21), (".5Ki", 512_000)],
)
def test_parses(text, thousandths):
    assert parse_quantity(text) == thousandths


@pytest.mark.parametrize("text", ["", "4g", "16GB", "1 Gi", "-1", "1e999", "٣", True, None, [1]])
def test_refuses(text):
    with pytest.raises(InputError, match="not a quantity"):
        parse_quantity(text)


@given(st.integers(0, 10**6), st.sampled_from([1, 1000, 10**6, 2**20 * 1000, 2**30 * 1000]))
def test_formatting_is_exact(count, scale):
    text = format_quantity(count * scale)
    assert parse_quantity(text) == official(text) * 1000 == count * scale
