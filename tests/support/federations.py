"""A small federation: `west` has 4 H100 nodes for research, and `east` has 8."""

from pathlib import Path

import yaml

from pulumi_batchml.commands.prepare.federated import FederatedView
from pulumi_batchml.commands.prepare.members import load_fleet
from pulumi_batchml.commands.prepare.prepare import prepare
from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.core.kube.source import Source
from pulumi_batchml.spec.federation import FederationSpec
from pulumi_batchml.spec.parse import FEDERATION_KEY, parse_platform, parse_spec
from tests.support import builders

CONFIG = {
    "karmada": {"mode": "existing", "version": "1.18.2", "context": "karmada"},
    "members": {"west": {"stack": "acme/ml/west"}, "east": {"stack": "acme/ml/east"}},
    "teams": {"research": {"home": "west", "allowed": ["east"]}, "vision": {"home": "west"}},
}
INSTALLED = {"karmada": {"mode": "install", "version": None, "storageClass": "gp3"}}
MEMBERS = {
    "west": builders.ALL_OPERATORS | {"teams": {"research": {"quota": {"h100": 4}}}},
    "east": builders.WITH_DEADLINE | {"teams": {"research": {"quota": {"h100": 8}}}},
}


def spec(patch=None):
    return parse_spec(FederationSpec, merge_patch(CONFIG, patch or {}), FEDERATION_KEY)


def member_configs(**patches):
    return {n: merge_patch(builders.config(own), patches.get(n, {})) for n, own in MEMBERS.items()}


def platforms(**patches):
    return {name: parse_platform(one, None) for name, one in member_configs(**patches).items()}


def fleet(patch=None, **members):
    return load_fleet(spec(patch), Path(), platforms(**members))


def prepared(job, within=None, team="research", member=None, **options):
    """The job, and the notes."""
    view = FederatedView((within or fleet()).describe(team), member)
    result = prepare(Source("job.yaml", yaml.safe_dump(job, sort_keys=False)), view, **options)
    return yaml.safe_load(result.text), "\n".join(result.notes)


def write_stacks(folder, patch=None):
    for name, config in member_configs().items():
        builders.write_stack(folder / f"Pulumi.{name}.yaml", config)
    config = {"config": {FEDERATION_KEY: merge_patch(CONFIG, patch or {})}}
    (path := folder / "Pulumi.fleet.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return path
