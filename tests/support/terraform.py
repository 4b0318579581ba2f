"""Recorded AWS resources as a configuration for the Terraform provider that Pulumi's wraps."""

import json
import os
import re
import subprocess

from pulumi_batchml.locations import cache_dir
from pulumi_batchml.sandbox import conda
from tests.support.mocks import Cloud

PACKAGES = {"opentofu": "1.11.5", "terraform-provider-aws": "6.46.0"}
_SERVICES = ("ec2", "eks", "events", "iam", "logs", "sqs", "sts")


class Tofu:
    def __init__(self, folder, endpoint):
        self.folder, self._prefix = folder, cache_dir() / "tofu"
        if not (self._prefix / "bin/tofu").exists():
            conda.install(self._prefix, PACKAGES)
        skipped = ("credentials_validation", "requesting_account_id", "metadata_api_check")
        self._base = {
            "terraform": {"required_providers": {"aws": "registry.terraform.io/hashicorp/aws"}},
            "provider": {
                "aws": {
                    "region": "us-west-2",
                    "access_key": "testing",
                    "secret_key": "testing",
                    "max_retries": 1,
                    "endpoints": dict.fromkeys(_SERVICES, endpoint),
                    **{f"skip_{check}": True for check in skipped},
                }
            },
        }
        source = {"source": self._base["terraform"]["required_providers"]["aws"]}
        self._base["terraform"]["required_providers"]["aws"] = source
        (folder / "main.tf.json").write_text(json.dumps(self._base))
        self.run("init", f"-plugin-dir={self._prefix / 'plugins'}", check=True)
        schemas = json.loads(self.run("providers", "schema", "-json", check=True).stdout)
        (provider,) = schemas["provider_schemas"].values()
        self._schemas = provider["resource_schemas"]
        self._types = {_bare(name): name for name in self._schemas}

    def run(self, *arguments, check=False):
        plain = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "TF_"))}
        settings = {"AWS_EC2_METADATA_DISABLED": "true", "CHECKPOINT_DISABLE": "1", "GOGC": "400"}
        command = [self._prefix / "bin/tofu", *arguments, "-no-color"]
        options = {"capture_output": True, "text": True, "timeout": 900, "check": check}
        return subprocess.run(command, cwd=self.folder, env=plain | settings, **options)

    def address(self, token, name):
        module, kind = re.fullmatch(r"aws:(\w+)/\w+:(\w+)", token).groups()
        found = self._types.get(_bare(f"aws{module}{kind}")) or self._types[_bare(f"aws{kind}")]
        return found, re.sub(r"\W", "_", name)

    def write(self, recorder, without=()):
        """Returns how many resources there are."""
        kept = {
            key: self.address(request.type, request.name)
            for key, request in recorder.requests.items()
            if request.type.startswith("aws:") and key[0] not in without
        }
        resources = {}
        for key, (kind, name) in kept.items():
            body = _converted(recorder.inputs[key], self._schemas[kind]["block"])
            body["depends_on"] = sorted(
                ".".join(kept[k]) for k in recorder.before(key) if k in kept
            )
            resources.setdefault(kind, {})[name] = body
        (self.folder / "main.tf.json").write_text(json.dumps(self._base | {"resource": resources}))
        return len(kept)

    def linking_cloud(self):
        """Mocks whose outputs are references, so that an apply fills in the real ones."""
        address = self.address

        class Linking(Cloud):
            def new_resource(self, args):
                plain = super().new_resource(args)
                if not args.typ.startswith("aws:"):
                    return plain

                def link(attribute):
                    return "${" + ".".join([*address(args.typ, args.name), attribute]) + "}"

                group = {"clusterSecurityGroupId": link("vpc_config[0].cluster_security_group_id")}
                links = {key: link(key) for key in ("arn", "name", "url")}
                return link("id"), plain[1] | links | {"vpcConfig": group}

        return Linking


def _bare(name):
    """Pulumi changes case and underscores, and makes the names of lists plural."""
    return name.replace("_", "").lower().removesuffix("s")


def _converted(inputs, block):
    blocks = block.get("block_types", {})
    names = {_bare(name): name for name in [*block.get("attributes", ()), *blocks]}
    converted = {}
    for key, value in inputs.items():
        name = names.get(_bare(key), key)
        if name in blocks:
            values = value if isinstance(value, list) else [value]
            value = [_converted(one, blocks[name]["block"]) for one in values]
        converted[name] = value
    return converted
