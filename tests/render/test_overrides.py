"""Overrides of a pod's containers and volumes."""

import copy
import functools
import re

import pytest

from pulumi_batchml.core.kube.objects import reference
from pulumi_batchml.errors import InputError
from pulumi_batchml.plan.render.platform import render_platform
from pulumi_batchml.plan.render.pod_patch import as_merge_patch
from tests.support.builders import spec

GUARD = "Deployment/batchml-guard"
SIDECAR = {"name": "logs", "image": "busybox", "command": ["sleep", "1d"]}
EXTRA = {"name": "extra", "emptyDir": {}}
TZ = {"name": "TZ", "value": "UTC"}


def patched(**pod):
    overrides = {GUARD: {"spec": {"template": {"spec": pod}}}}
    plan = render_platform(spec({"operators": [], "overrides": overrides}), {})
    (found,) = (obj for obj in plan.objects() if reference(obj) == GUARD)
    return found["spec"]["template"]["spec"]


original = functools.cache(patched)


def ours(*without, **changes):
    (container,) = copy.deepcopy(original()["containers"])
    return {key: value for key, value in container.items() if key not in without} | changes


@pytest.mark.parametrize(
    "keys",
    [
        {"image": "mine"},
        {"image": "mine", "env": [TZ]},
        {"image": "mine", "args": ["--port=9443"]},
        {"image": "mine", "command": ["python3.13", "/guard/webhook.py"]},
        {"args": ["--port=9443"]},
        {},
    ],
)
def test_part_of_a_container_leaves_the_rest(keys):
    pod = patched(containers=[{"name": "webhook", **keys}])
    assert pod == original() | {"containers": [ours(**keys)]}


@pytest.mark.parametrize("null", [None, ""])
def test_a_containers_mappings_merge_and_null_removes(null):
    given = {"name": "webhook", "resources": {"limits": {"cpu": "1"}}, "livenessProbe": null}
    expected = ours("livenessProbe")
    expected["resources"]["limits"]["cpu"] = "1"
    assert patched(containers=[given])["containers"] == [expected]


def test_a_containers_lists_merge_by_their_keys():
    code, tls = ours()["volumeMounts"]
    mount = {"name": "extra", "mountPath": "/extra"}
    given = {
        "name": "webhook",
        "ports": [{"containerPort": 9443, "hostPort": 9443}, {"containerPort": 80}],
        "volumeMounts": [mount, {"mountPath": "/tls", "readOnly": False}],
    }
    pod = patched(containers=[given], volumes=[EXTRA])
    (container,) = pod["containers"]
    assert container["ports"] == [ours()["ports"][0] | {"hostPort": 9443}, {"containerPort": 80}]
    assert container["volumeMounts"] == [code, tls | {"readOnly": False}, mount]
    assert pod["volumes"] == [*original()["volumes"], EXTRA]


def test_a_second_override_merges_into_what_the_first_added():
    def env(*entries):
        pod = {"containers": [{"name": "webhook", "env": list(entries)}]}
        return {"spec": {"template": {"spec": pod}}}

    first, second = {"name": "A", "value": "1"}, TZ | {"value": "CET"}
    overrides = {GUARD: env(TZ, first), "Deployment/batchml-system/batchml-guard": env(second)}
    plan = render_platform(spec({"operators": [], "overrides": overrides}), {})
    (found,) = (obj for obj in plan.objects() if reference(obj) == GUARD)
    assert found["spec"]["template"]["spec"]["containers"] == [ours(env=[second, first])]


def test_a_new_container_is_added():
    pod = patched(containers=[SIDECAR], initContainers=[SIDECAR | {"name": "first"}])
    assert pod["containers"] == [ours(), SIDECAR]
    assert pod["initContainers"] == [SIDECAR | {"name": "first"}]


@pytest.mark.parametrize(
    "whole",
    [
        lambda: [ours("livenessProbe", "securityContext", resources={"requests": {"cpu": "1"}})],
        lambda: [ours("command", "ports", image="with-an-entrypoint")],
        lambda: [ours("args", env=[{"name": "EMPTY", "value": ""}])],
        lambda: [ours(name="renamed")],
        lambda: [{"name": "mine", "image": "mine", "ports": ours()["ports"]}],
        lambda: [SIDECAR, ours("readinessProbe")],
        lambda: [SIDECAR, ours(name="renamed")],
        lambda: [{"name": "webhook", "image": "mine", "command": ["/my-webhook"]}],
    ],
)
def test_a_whole_list_of_containers_is_taken_as_it_is(whole):
    assert patched(containers=whole())["containers"] == whole()


def test_a_whole_list_of_volumes_is_taken_as_it_is():
    code, _ = original()["volumes"]
    volumes = [{"name": "tls", "csi": {"driver": "theirs"}}, EXTRA, code]
    assert patched(volumes=volumes)["volumes"] == volumes

    mine = {"name": "webhook", "image": "mine", "command": ["/my-webhook"]}
    assert patched(containers=[mine], volumes=[EXTRA])["volumes"] == [EXTRA]


def test_part_of_the_volumes_leaves_the_rest():
    code, tls = original()["volumes"]
    mode = {"name": "tls", "secret": {"defaultMode": 256}}
    merged = {"name": "tls", "secret": tls["secret"] | {"defaultMode": 256}}
    assert patched(volumes=[code, mode])["volumes"] == [code, merged]
    other = {"name": "tls", "csi": {"driver": "theirs"}}
    assert patched(volumes=[other])["volumes"] == [code, other]


def test_directives_delete_and_replace():
    delete, bare = {"$patch": "delete"}, {"name": "webhook", "image": "mine"}
    assert patched(containers=[{"name": "webhook"} | delete, SIDECAR])["containers"] == [SIDECAR]
    assert patched(containers=[{"$patch": "replace"}, bare])["containers"] == [bare]
    assert patched(containers=[bare | {"$patch": "replace"}])["containers"] == [bare]
    given = {"name": "webhook", "volumeMounts": [{"mountPath": "/tls"} | delete]}
    pod = patched(containers=[given], volumes=[{"name": "tls"} | delete])
    assert pod["containers"] == [ours(volumeMounts=ours()["volumeMounts"][:1])]
    assert pod["volumes"] == original()["volumes"][:1]


@pytest.mark.parametrize(
    ("containers", "message"),
    [
        ([{"image": "mine"}], "containers[0]: has no name, by which this list is merged"),
        (["webhook"], "containers[0]: is not a mapping"),
        ([{"name": "webhok", "args": []}], "would have no image\n  fix: did you mean webhook?"),
        ([{"name": "webhok", "$patch": "delete"}], "there is no webhok to delete"),
        ([{"name": "webhook", "$patch": "drop"}], "$patch: 'drop' is not supported"),
        ([{"name": "webhook", "ports": [{"name": "a"}]}], "ports[0]: has no containerPort"),
    ],
)
def test_an_entry_that_cannot_be_merged_is_named(containers, message):
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        patched(containers=containers)
    assert f"overrides.{GUARD}.spec.template.spec.containers" in str(raised.value)


def reconciler(**pod):
    name = "Deployment/batchml-reconciler"
    overrides = {name: {"spec": {"template": {"spec": pod}}}}
    plan = render_platform(spec({"operators": [], "overrides": overrides}), {})
    return next(obj for obj in plan.objects() if reference(obj) == name)["spec"]["template"]["spec"]


def test_a_volume_restated_under_an_earlier_release_gets_todays_files():
    old = [{"key": "reconciler.main", "path": "reconciler/__main__.py"}]
    code = {"name": "code", "configMap": {"name": "batchml-reconciler", "items": old}}
    assert reconciler(volumes=[code, EXTRA])["volumes"] == [*reconciler()["volumes"], EXTRA]


def test_a_sidecar_may_mount_our_code():
    debug = SIDECAR | {"volumeMounts": [{"name": "code", "mountPath": "/code"}]}
    assert reconciler(containers=[debug])["containers"] == [*reconciler()["containers"], debug]


@pytest.mark.parametrize("none", ["", []])
def test_a_container_with_its_code_built_in_keeps_no_mount(none):
    command = reconciler()["containers"][0]["command"]
    own = {"name": "reconciler", "image": "mine", "command": command}
    assert reconciler(containers=[own], volumes=none)["containers"] == [own]


def test_a_flag_added_to_our_command_leaves_the_rest():
    old = {"name": "a", "image": "a", "command": ["/manager"], "args": ["--gangs"]}
    old["volumeMounts"] = [{"name": "cert", "mountPath": "/certs"}]
    given = {"name": "a", "image": "mine", "command": ["/manager", "--debug"]}
    patch = as_merge_patch({"containers": [old]}, {"containers": [given]}, ())
    assert patch == {"containers": [old | given]}


def test_a_directive_inside_a_whole_container_is_carried_out():
    code, _ = ours()["volumeMounts"]
    given = ours(volumeMounts=[code, {"name": "tls", "mountPath": "/tls", "$patch": "delete"}])
    assert patched(containers=[given])["containers"] == [ours(volumeMounts=[code])]
