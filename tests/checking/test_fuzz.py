"""Whatever a field holds, the answer is a finding and never a crash."""

import contextlib
import copy
import json
import random
from fractions import Fraction

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_batchml.core.kube.placement import AnyBut, first_unmet
from pulumi_batchml.core.kube.quantity import parse_quantity
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.schedulers.volcano.config import parse_volcano_config
from pulumi_batchml.integrations.schedulers.yunikorn.config import parse_yunikorn_config
from tests.kube.test_manifests import paths_in
from tests.rules.cases.every import CASES
from tests.support import clusters as c

JUNK = [
    None,
    "",
    "x",
    "-1",
    "1e999",
    -1,
    0,
    1.5,
    10**30,
    True,
    [],
    {},
    [None],
    ["x"],
    [{}],
    {"x": None},
]


def damaged(value, chance):
    value = copy.deepcopy(value)
    *steps, last = chance.choice([path for path in paths_in(value) if path])
    holder = value
    for step in steps:
        holder = holder[step]
    holder[last] = copy.deepcopy(chance.choice(JUNK))
    return value


@pytest.mark.parametrize("seed", range(4))
def test_no_damaged_object_crashes_a_rule(seed):
    chance = random.Random(seed)
    for case in CASES * 4:
        objects = list(case.bad)
        index = chance.choice([-1, chance.randrange(len(objects))])
        objects[index] = damaged(objects[index], chance) | {"kind": objects[index]["kind"]}
        found = c.findings_of(objects, case.complete)
        assert [str(one) for one in found if one.rule == "rule-crashed"] == [], objects[index]


@settings(max_examples=1000)
@given(st.text("0123456789.+-eEiKMGmkn ٣", max_size=8) | st.floats() | st.integers())
def test_quantities_are_read_or_refused(value):
    with contextlib.suppress(InputError):
        assert parse_quantity(value) >= 0


@given(
    st.from_regex(r"[0-9]{1,9}(\.[0-9]{0,9})?", fullmatch=True),
    st.sampled_from([("m", "1/1000"), ("Gi", 2**30), ("e2", 100), ("", 1)]),
)
def test_quantities_are_exact(number, unit):
    exact = Fraction(number) * Fraction(unit[1]) * 1000
    assert 0 <= parse_quantity(number + unit[0]) - exact < 1


UNIVERSE = ["1", "2", "3", "a"]
expressions = st.fixed_dictionaries(
    {
        "key": st.sampled_from("kl"),
        "operator": st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Like"]),
        "values": st.lists(st.sampled_from(UNIVERSE), min_size=1, max_size=1) | st.just(["1", "a"]),
    }
)


def satisfies(labels, expression):
    value, operator, values = (
        labels.get(expression["key"]),
        expression["operator"],
        expression["values"],
    )
    if operator in ("Gt", "Lt"):
        numbers = value and value.isdigit() and values[0].isdigit()
        return bool(numbers) and value != values[0] and (value > values[0]) == (operator == "Gt")
    answers = {
        "In": value in values,
        "NotIn": value not in values,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }
    return answers.get(operator, False)


@settings(max_examples=1000)
@given(st.lists(expressions, max_size=3), st.frozensets(st.sampled_from(UNIVERSE), min_size=1))
def test_selectors_agree_with_trying_every_node(term, possible):
    some_node = any(all(satisfies({"k": value}, one) for one in term) for value in possible)
    assert (first_unmet(term, {"k": possible}) is None) == some_node
    if some_node:  # A node whose label can be anything else too can be that node.
        assert first_unmet(term, {"k": AnyBut(frozenset(UNIVERSE) - possible)}) is None


RICH_QUEUES = c.yunikorn_config(
    {
        "properties": {"a": "b"},
        "limits": [{"users": ["sam"], "groups": ["ml"], "maxresources": {"vcore": 1}}],
    },
    {"childtemplate": {"resources": {"guaranteed": {"vcore": "500m"}}}},
    placementrules=[
        {"name": "user", "filter": {"users": ["a.*"]}, "parent": {"name": "fixed", "value": "root"}}
    ],
    preemption={"enabled": True},
)


@pytest.mark.parametrize(
    ("parse", "sound"),
    [
        (parse_yunikorn_config, RICH_QUEUES["data"]["queues.yaml"]),
        (parse_volcano_config, c.volcano_config()["data"]["volcano-scheduler.conf"]),
    ],
    ids=["yunikorn", "volcano"],
)
def test_scheduler_configs_are_read_or_faulted(parse, sound):
    assert parse(sound).fault is None
    chance, text = random.Random(0), yaml.safe_dump(json.loads(sound))
    texts = [json.dumps(damaged(json.loads(sound), chance)) for _ in range(1000)]
    for _ in range(1000):
        at = chance.randrange(len(text))
        texts.append(
            text[:at] + chance.choice(' \n:-[{&*!|"\t\0') + text[at + chance.randrange(3) :]
        )
    assert {parse(one).fault is None for one in texts} == {True, False}
