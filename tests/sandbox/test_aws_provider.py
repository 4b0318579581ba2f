"""The translation between Pulumi and Terraform, with no Terraform provider."""

import os
import subprocess
import sys

import msgpack
import pytest
from pulumi.runtime import rpc

from pulumi_batchml.errors import BatchmlError, InputError
from pulumi_batchml.sandbox.aws_provider import program
from pulumi_batchml.sandbox.aws_provider.catalog import Kind
from pulumi_batchml.sandbox.aws_provider.changes import changed_fields, proposed_state
from pulumi_batchml.sandbox.aws_provider.inputs import is_deleted_first, with_ignored, with_name
from pulumi_batchml.sandbox.aws_provider.names import TypeNames, pulumi_name, terraform_name
from pulumi_batchml.sandbox.aws_provider.schema import Collection, Field
from pulumi_batchml.sandbox.aws_provider.secrecy import revealed, secret, with_secrets
from pulumi_batchml.sandbox.aws_provider.settings import (
    local_endpoint,
    provider_config,
    terraform_environment,
)
from pulumi_batchml.sandbox.aws_provider.terraform import UNKNOWN, Terraform, packed, unpacked
from pulumi_batchml.sandbox.aws_provider.values import to_config, to_outputs

TEXT, TAGS = Field("string"), Field(Collection("map", "string"))
COMPUTED = Field("string", is_settable=False, is_computed=True)
LOCAL = "http://127.0.0.1:5000"


def block(fields, kind="list", **options):
    return Field(Collection(kind, fields), is_block=True, **options)


FIELDS = {
    "arn": COMPUTED,
    "name": Field("string", is_computed=True),
    "name_prefix": TEXT,
    "size": Field("number"),
    "enabled": Field("bool"),
    "password": Field("string", is_sensitive=True),
    "tags": TAGS,
    "vpc_config": block(
        {"subnet_ids": Field(Collection("set", "string")), "vpc_id": COMPUTED}, is_single=True
    ),
    "policy": block({"key": TEXT, "rule_id": COMPUTED}, "set"),
}
KIND = Kind("aws_thing", FIELDS)


@pytest.mark.parametrize(
    ("token", "name"),
    [
        ("aws:ec2/tag:Tag", "aws_ec2_tag"),
        ("aws:ec2/instance:Instance", "aws_instance"),
        ("aws:rds/instance:Instance", "aws_db_instance"),
        ("aws:index:DbInstance", "aws_db_instance"),
        ("aws:iam/openIdConnectProvider:OpenIdConnectProvider", "aws_iam_openid_connect_provider"),
        ("aws:index/getRegion:getRegion", "aws_region"),
        ("aws:index/getRegions:getRegions", "aws_regions"),
    ],
)
def test_a_token_finds_its_type(token, name):
    assert TypeNames({name, "aws_tag", "aws_instance", "aws_region"}).of(token) == name


def test_a_type_of_another_service_does_not_stand_in():
    with pytest.raises(InputError, match="no Terraform type for aws:connect/instance:Instance"):
        TypeNames(["aws_instance"]).of("aws:connect/instance:Instance")


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("identity", "identities"),
        ("oidc", "oidcs"),
        ("subnet_ids", "subnetIds"),
        ("gateway", "gateways"),
        ("ip_address", "ipAddresses"),
        ("ingress", "ingress"),
    ],
)
def test_lists_have_plural_names(name, key):
    fields = {name: block({})}
    assert (pulumi_name(name, fields), terraform_name(key, fields)) == (key, name)


def test_a_plural_that_is_taken_is_not_used():
    fields = {"tag": block({}), "tags": TAGS}
    assert [pulumi_name(name, fields) for name in fields] == ["tag", "tags"]


def test_a_config_has_every_field_in_terraforms_types():
    inputs = {"arn": None, "name": 3.0, "size": 2.0, "enabled": "true", "tags": {"my_Key": True}}
    config = to_config(inputs | {"vpcConfig": {"subnetIds": ["a"]}}, FIELDS)
    assert config == dict.fromkeys(FIELDS) | {
        "name": "3",
        "size": 2,
        "enabled": True,
        "tags": {"my_Key": "true"},
        "vpc_config": [{"subnet_ids": ["a"], "vpc_id": None}],
        "policy": [],
    }
    assert isinstance(config["size"], int)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"vpcConfig": {"subnetId": []}}, r"vpcConfig.subnetId is not an input\s+.* subnetIds\?"),
        ({"arn": "a"}, "arn is not an input"),
        ({"size": "big"}, "size must be a number"),
        ({"size": True}, "size must be a number"),
        ({"policies": [{"key": []}]}, r"policies\[0\].key must be a string"),
        ({"tags": ["a"]}, "tags must be a map"),
        ({"vpcConfig": {"subnetIds": "a"}}, "vpcConfig.subnetIds must be a list"),
    ],
)
def test_a_wrong_input_is_named(inputs, message):
    with pytest.raises(InputError, match=message):
        to_config(inputs, FIELDS)


@pytest.mark.parametrize(
    "inputs",
    [
        {"size": rpc.UNKNOWN},
        {"tags": {"a": rpc.UNKNOWN, "b": "known"}},
        {"vpcConfig": rpc.UNKNOWN},
        {"vpcConfig": {"subnetIds": ["a", rpc.UNKNOWN], "vpcId": None}},
        {"policies": [rpc.UNKNOWN]},
        {"policy": {"key": rpc.UNKNOWN, "ruleId": None}},
    ],
)
def test_unknowns_go_there_and_back(inputs):
    sent = packed(to_config(inputs, FIELDS))
    assert rpc.UNKNOWN.encode() not in sent.msgpack
    assert inputs.items() <= to_outputs(unpacked(sent), FIELDS, inputs).items()


def test_an_unknown_that_says_more_is_unknown():
    assert unpacked(packed([msgpack.ExtType(12, b"\x81\x01\xc2")])) == [UNKNOWN]


def test_a_sensitive_field_is_a_secret():
    outputs = to_outputs({"password": "hush", "name": "plain"}, FIELDS)
    assert rpc.is_rpc_secret(outputs["password"])
    assert (rpc.unwrap_rpc_secret(outputs["password"]), outputs["name"]) == ("hush", "plain")


def test_secrets_at_any_depth_stay_secret():
    inputs = {
        "name": secret("a"),
        "password": secret("b"),
        "tags": {"hidden": secret("c"), "shown": "d"},
        "vpcConfig": {"subnetIds": ["e", secret("f")]},
    }
    outputs = to_outputs(to_config(revealed(inputs), FIELDS), FIELDS)
    marked = with_secrets(outputs | {"tagsAll": outputs["tags"]}, inputs)
    assert {key: value for key, value in marked.items() if value} == inputs | {
        "tagsAll": inputs["tags"],
        "vpcConfig": {"subnetIds": secret(["e", "f"]), "vpcId": None},
    }


def test_computed_values_stay_unless_they_are_set_or_their_item_changed():
    prior = to_config({}, FIELDS) | {
        "arn": "arn",
        "name": "old",
        "size": 1,
        "vpc_config": [{"subnet_ids": ["a"], "vpc_id": "vpc"}],
        "policy": [{"key": "a", "rule_id": "1"}, {"key": "b", "rule_id": "2"}],
    }
    inputs = {"name": "new", "vpcConfig": {}, "policies": [{"key": "b"}, {"key": "c"}]}
    assert proposed_state(prior, to_config(inputs, FIELDS), FIELDS) == prior | {
        "name": "new",
        "size": None,
        "vpc_config": [{"subnet_ids": None, "vpc_id": "vpc"}],
        "policy": [{"key": "b", "rule_id": "2"}, {"key": "c", "rule_id": None}],
    }


def test_a_sets_order_and_an_empty_value_are_no_change():
    prior = to_config({"tags": {}, "vpcConfig": {"subnetIds": ["a", "b"]}}, FIELDS)
    planned = to_config({"size": 0, "vpcConfig": {"subnetIds": ["b", "a"]}}, FIELDS)
    assert changed_fields(prior, planned | {"arn": UNKNOWN}, FIELDS) == ["arn", "size"]


def test_a_generated_name_lasts_and_only_a_fixed_one_is_deleted_first():
    first = with_name(KIND, {}, {}, "thing", b"\xab" * 32)
    assert first["name"] == "thing-abababa"
    assert with_name(KIND, {}, first, "thing", b"\xcd" * 32) == first
    prefixed, fixed = (with_name(KIND, {k: "a"}, first, "", b"") for k in ("namePrefix", "name"))
    assert (prefixed, fixed) == ({"namePrefix": "a"}, {"name": "a"})
    assert [is_deleted_first(KIND, one) for one in (first, prefixed, fixed)] == [False, False, True]


def test_ignored_inputs_take_the_values_in_the_state():
    inputs = {"a": {"size": 1, "most": 1}, "tags": {"x.y": "old"}, "rules": [{"key": "old"}]}
    outputs = {
        "a": {"size": 2, "most": 2},
        "tags": {"x.y": "new"},
        "rules": [{"key": "new", "ruleId": "1"}],
    }
    assert with_ignored(inputs, outputs, ["a.size", 'tags["x.y"]', "rules[*]", "absent[0]"]) == {
        "a": {"size": 2, "most": 1},
        "tags": {"x.y": "new"},
        "rules": [{"key": "new"}],
    }


@pytest.mark.parametrize("endpoint", [LOCAL, "http://localhost:1", "http://[::1]:1"])
def test_loopback_is_served(endpoint):
    assert local_endpoint({"AWS_ENDPOINT_URL": f"{endpoint}/"}) == endpoint


@pytest.mark.parametrize(
    "endpoint",
    ["", "127.0.0.1:1", "http://192.0.2.1", "http://127.0.0.1.test", "http://127.0.0.1@a.test"],
)
def test_any_other_endpoint_is_refused(endpoint):
    with pytest.raises(InputError, match=r"AWS_ENDPOINT_URL is .*not"):
        terraform_environment({"AWS_ENDPOINT_URL": endpoint})


def test_nothing_of_the_users_leads_elsewhere():
    users = {"AWS_PROFILE": "mine", "AWS_ENDPOINT_URL_EC2": "mine", "HTTPS_PROXY": "mine"}
    assert "mine" not in terraform_environment(users | {"AWS_ENDPOINT_URL": LOCAL}).values()

    fields = {
        **dict.fromkeys(("region", "profile", "skip_metadata_api_check"), TEXT),
        "s3_use_path_style": Field("bool"),
        "max_retries": Field("number"),
        "assume_role": block({"role_arn": TEXT}),
        "default_tags": block({"tags": TAGS}),
        "endpoints": block({"ec2": TEXT, "new": TEXT}, "set"),
    }
    given = {"region": "eu-west-1", "defaultTags": '{"tags": {"a": "b"}}', "profile": "mine"}
    given |= {"assumeRoles": '[{"roleArn": "mine"}]', "endpoints": '[{"ec2": "mine"}]'}
    config = provider_config(given, fields, LOCAL)
    assert "mine" not in str(config)
    assert config["endpoints"] == [{"ec2": LOCAL, "new": LOCAL}]
    assert (config["region"], config["default_tags"]) == ("eu-west-1", [{"tags": {"a": "b"}}])


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_paths_in_the_plugin_stay_text(tmp_path, monkeypatch):
    odd = tmp_path / "it's $(an) `odd` path"
    python = script(tmp_path / "a python", f'printf "%s\\n" "${program.PROGRAM_VARIABLE}" "$@"')
    monkeypatch.setattr(program, "terraform_program", lambda: odd)
    monkeypatch.setattr(sys, "executable", str(python))
    program.install_plugin(tmp_path)
    lines = subprocess.check_output([tmp_path / program.PLUGIN, "a b"], text=True).splitlines()
    assert lines == [str(odd), "-P", "-m", "pulumi_batchml.sandbox.aws_provider", "a b"]


def test_a_terraform_provider_that_does_not_start_is_quoted(tmp_path):
    with pytest.raises(BatchmlError, match="did not start\nno memory"):
        Terraform(script(tmp_path / "broken", "echo no memory >&2"), {"PATH": os.defpath})
