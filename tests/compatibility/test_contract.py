"""Whatever a release has had, every later one has."""

from functools import cache

from tests.compatibility.contract import RELEASED, contract

today = cache(contract)


def test_nothing_that_was_released_has_gone():
    assert sorted(set(RELEASED.read_text().splitlines()) - today()) == []


def test_all_that_is_new_is_pinned():
    assert sorted(today() - set(RELEASED.read_text().splitlines())) == [], "run ./dev pin"
