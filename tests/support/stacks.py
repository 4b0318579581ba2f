"""Platforms on AWS that between them use every kind of resource."""

import contextlib
import functools

from pulumi_batchml import BatchPlatform
from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.spec.parse import parse_platform
from pulumi_batchml.spec.stack_file import load_stack
from tests.support.mocks import Recorder
from tests.support.paths import ROOT

STACKS = ROOT / "stacks"
NO_OPERATOR = {"operators": [], "teams": {"research": {"jobs": None}}}
LONGEST_NAME = "c" * 100
FSX = {"fsx": {"id": "fs-0a1b", "mountName": "abcd1234"}, "mountPath": "/mnt/scratch"}

EVERY_OPTION = {
    "cluster": {
        "name": LONGEST_NAME,
        "identity": "irsa",
        "network": {"zones": None, "natGateways": 1, "apiAccess": []},
        "systemNodes": {"tolerate": ["CriticalAddonsOnly"], "instanceType": "m7g.large"},
    },
    "pools": {"h100": {"reservation": None, "capacityTypes": None}},
    "teams": {"vision": {"volumes": {"scratch": FSX}}, "t" * 63: {"buckets": ["b" * 63]}},
}


def stack_config(name, *patches):
    config = load_stack(STACKS / f"Pulumi.{name}.yaml").config["batchml:platform"]
    for patch in patches:
        config = merge_patch(config, patch)
    return config


def deployed(name, patch=None, arguments=dict, **cloud):
    """One of the repository's stacks under mocks. The operator, which is no AWS, is left out."""
    spec = parse_platform(stack_config(name, NO_OPERATOR, patch or {}), None)
    with contextlib.chdir(STACKS):
        return Recorder(**cloud).run(lambda: BatchPlatform("ml", spec, **arguments()))


@functools.cache
def prod():
    """The prod stack unchanged, deployed once for all the tests that only read it."""
    return deployed("prod")
