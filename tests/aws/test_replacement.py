"""A second update, on the state that the first has left."""

import functools
import time

import pulumi
import pytest

from pulumi_batchml.components import state
from pulumi_batchml.errors import BatchmlError, InputError
from tests.support.mocks import Cloud
from tests.support.stacks import deployed, stack_config

DEV, STAGING = (stack_config(name)["cluster"]["name"] for name in ("dev", "staging"))
LOGS = f"/aws/eks/{DEV}/cluster"


@functools.cache
def state_of(stack):
    return deployed(stack).state


@pytest.fixture
def made():
    """The types that were registered, even by an update that failed."""
    return []


@pytest.fixture
def update(monkeypatch, made):
    class Watched(Cloud):
        def new_resource(self, args):
            made.append(args.typ)
            return super().new_resource(args)

    def run(stack, cluster, **cloud):
        before = state_of(stack)
        monkeypatch.setattr(state, "exported_resources", lambda: before)
        return deployed(
            stack, {"cluster": cluster, "karpenter": {"mode": "install"}}, cloud=Watched, **cloud
        )

    return run


@pytest.fixture
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr(pulumi.log, "warn", lambda text, *_: said.append(text))
    return said


@pytest.mark.parametrize("preview", [True, False], ids=["preview", "update"])
@pytest.mark.parametrize(
    ("stack", "cluster", "message"),
    [
        ("dev", {"name": "new"}, f"cluster.name is deployed as {DEV}, and would become new"),
        ("dev", {"network": {"cidr": "10.9.0.0/16"}}, "cidr is .* 10.10.0.0/16, .* 10.9.0.0/16"),
        (
            "dev",
            {"network": {"zones": ["us-west-2a", "us-west-2c"]}},
            "zones is deployed as us-west-2a, us-west-2b, and would become us-west-2a, us-west-2c",
        ),
        ("dev", {"mode": "existing", "network": None}, "mode is deployed as create"),
        ("dev", {"name": "new", "replace": "older"}, f"set cluster.replace to {DEV}"),
        ("staging", {"name": "new"}, f"off the cluster {STAGING}"),
    ],
    ids=["name", "cidr", "zones", "mode", "forgotten-key", "existing"],
)
def test_a_change_is_refused_before_anything_is_registered(
    update, made, stack, cluster, message, preview
):
    with pytest.raises(pulumi.RunError, match=message):
        update(stack, cluster, preview=preview)
    assert made == []


@pytest.mark.parametrize("stack", ["dev", "staging"])
def test_another_region_is_refused(update, made, stack):
    with pytest.raises(pulumi.RunError, match=r"aws:region is .* us-west-2, .* eu-west-1"):
        update(stack, {}, region="eu-west-1")
    assert set(made) <= {"batchml:index:BatchPlatform"}


def test_going_back_to_the_default_zones_is_refused_if_they_are_others(monkeypatch):
    before = deployed("dev", {"cluster": {"network": {"zones": ["us-west-2b", "us-west-2c"]}}})
    monkeypatch.setattr(state, "exported_resources", lambda: before.state)
    with pytest.raises(pulumi.RunError, match="would become us-west-2a, us-west-2b"):
        deployed("dev")


@pytest.mark.parametrize("zones", [None, ["us-west-2b", "us-west-2a"]])
def test_naming_the_default_zones_is_no_change(update, zones):
    again = update("dev", {"network": {"zones": zones}})
    assert not any(r.replaceOnChanges or r.deleteBeforeReplaceDefined for r in again.aws())
    assert "getLogGroups" not in again.calls


def test_asked_outright_all_is_made_anew_before_the_old_goes(update):
    again = update("dev", {"name": "new", "replace": DEV, "network": {"cidr": "10.9.0.0/16"}})
    assert again.inputs["kubernetes", "ml"]["clusterIdentifier"] == "new"
    for request in again.aws():
        assert request.replaceOnChanges == ["*"]
        assert (request.deleteBeforeReplaceDefined, request.deleteBeforeReplace) == (True, False)


def test_a_forgotten_key_replaces_nothing(update, warnings):
    again = update("dev", {"replace": "older"})
    assert not any(request.replaceOnChanges for request in again.aws())
    assert "cluster.replace: older is not deployed" in "".join(warnings)


def test_the_new_cluster_needs_a_name_of_its_own():
    with pytest.raises(InputError, match=r"change cluster\.name too"):
        deployed("dev", {"cluster": {"replace": DEV}})


def test_another_platform_of_the_stack_is_not_compared(monkeypatch):
    before = state_of("staging")
    monkeypatch.setattr(state, "exported_resources", lambda: before)

    def inside():
        return {"opts": pulumi.ResourceOptions(parent=pulumi.ComponentResource("a:b:C", "theirs"))}

    assert deployed("dev", None, inside).of("Cluster")


def test_a_state_that_cannot_be_read_is_said(monkeypatch, warnings):
    def unreadable():
        raise BatchmlError("not logged in")

    monkeypatch.setattr(state, "exported_resources", unreadable)
    deployed("dev")
    assert "would not be refused: not logged in" in "".join(warnings)


@pytest.mark.parametrize(
    ("groups", "clusters", "details", "imported"),
    [
        ([LOGS], ["other"], {}, LOGS),
        ([LOGS], [DEV], {}, ""),
        ([f"{LOGS}-2"], [], {}, ""),
        ([LOGS], [], {"retentionInDays": 365}, ""),
        ([LOGS], [], {"tags": {"keep": "audit"}}, ""),
        ([LOGS], [], {"creationTime": 1}, ""),
    ],
    ids=["left-over", "of-a-live-cluster", "absent", "retained", "tagged", "old"],
)
def test_a_log_group_that_eks_left_behind_is_adopted(groups, clusters, details, imported):
    class Account(Cloud):
        def call(self, args):
            own = {"getLogGroups": {"logGroupNames": groups}, "getClusters": {"names": clusters}}
            own["getLogGroup"] = {"creationTime": time.time() * 1000} | details
            return own.get(args.token.rpartition(":")[2]) or super().call(args)

    made = deployed("dev", cloud=Account)
    assert made.requests["LogGroup", "ml-cluster:logs"].importId == imported
    assert sum(bool(request.importId) for request in made.aws()) == bool(imported)
