"""Pulumi's generator of TypeScript SDKs."""

from pulumi_batchml.locations import cache_dir
from pulumi_batchml.sandbox import go_build
from pulumi_batchml.sandbox.cache import digest_of, once
from tests.support.paths import ROOT

MODULE = ROOT / "tests/engine/typescript_sdk"


def sdk_generator():
    program = cache_dir() / f"typescript-sdk-{digest_of(MODULE)}" / "generate"
    once(program.with_name("complete"), lambda: go_build.build_one(MODULE, ".", program))
    return program
