"""queues.yaml is refused where YuniKorn's own validation refuses it."""

import pytest

from pulumi_batchml.integrations.schedulers.yunikorn.config import parse_yunikorn_config
from tests.support.clusters import yunikorn_config as config


def fault(config_map):
    return parse_yunikorn_config(config_map["data"]["queues.yaml"]).fault


def cores(**bounds):
    return {"resources": {key: {"vcore": amount} for key, amount in bounds.items()}}


def tree(parent, *children):
    listed = [
        {"name": f"c{number}", "maxapplications": 1} | child
        for number, child in enumerate(children)
    ]
    return config(parent | {"queues": listed})


def limited(*limits, **root):
    return config({"limits": [{"maxapplications": 1} | limit for limit in limits]}, root)


def ruled(**rule):
    return config(placementrules=[rule])


@pytest.mark.parametrize(
    ("bad", "message", "good"),
    [
        (config({"name": "a.b"}), "no queue name", config({"name": "a_b:#/@-"})),
        (config(others=[{"name": "Training"}]), "two queues", config(others=[{"name": "train"}])),
        (config(root=cores(max=1)), "root may have no", config(root={"resources": {}})),
        (config({"submitAcl": "*"}), "did you mean submitacl", config({"submitacl": "sam ml"})),
        (config({"adminacl": "a b c"}), "one space", config({"adminacl": " ml"})),
        (
            config(cores(max=1, guaranteed=2)),
            "more than its max",
            config(cores(max=1, guaranteed="1000m")),
        ),
        (config({"resources": {"max": {"memory": "5m"}}}), "whole number", config(cores(max="5m"))),
        (
            tree(cores(max=1), cores(max=2)),
            "larger max",
            tree(cores(max=1), cores(max=1), cores(max=1)),
        ),
        (
            tree(cores(guaranteed=1), *[cores(guaranteed=1)] * 2),
            "more than it does",
            tree(cores(guaranteed=1), cores(guaranteed=1)),
        ),
        (
            tree(cores(max=1), *[cores(guaranteed=1)] * 2),
            "more than its max",
            tree(cores(max=2), *[cores(guaranteed=1)] * 2),
        ),
        (tree({}, {"maxapplications": None}), "needs a maxapplications", tree({}, {})),
        (
            config(nodesortpolicy={"type": "spread"}),
            "fair or binpacking",
            config(nodesortpolicy={"resourceweights": {"vcore": 0}}),
        ),
        (limited({}), "no user or group", limited({"users": ["*"]})),
        (limited({"users": ["*", "sam"]}), "after *", limited({"users": ["sam", "*"]})),
        (limited({"groups": ["*"]}), "named group", limited({"groups": ["ml"]}, {"groups": ["*"]})),
        (
            limited({"users": ["sam"], "maxapplications": 2}),
            "queue's own",
            limited({"users": ["sam"]}),
        ),
        (
            limited(
                {"users": ["sam"], "maxresources": {"vcore": 2}},
                limits=[{"users": ["*"], "maxresources": {"vcore": 1}}],
            ),
            "a queue above it",
            limited(
                {"users": ["sam"], "maxresources": {"vcore": 1}},
                limits=[{"users": ["*"], "maxresources": {"vcore": 1}}],
            ),
        ),
        (ruled(name="provide"), "no placement rule", ruled(name="provided")),
        (
            ruled(name="fixed", value="root.x"),
            "cannot create",
            ruled(name="fixed", value="root.x", create=True),
        ),
        (ruled(name="fixed", value="root"), "not a leaf", ruled(name="fixed", value="training")),
        (
            ruled(name="user", filter={"type": "block"}),
            "allow or deny",
            ruled(name="user", filter={"type": "Deny"}),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_validation(bad, message, good):
    assert message in fault(bad)
    assert fault(good) is None


def test_root_is_added_and_names_are_lower_case():
    parsed = parse_yunikorn_config("partitions: [{queues: [{name: A}, {name: b}]}]")
    assert list(parsed.queues) == ["root", "root.a", "root.b"]
