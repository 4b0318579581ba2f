"""Installing the Terraform AWS provider, and the Pulumi plugin that starts it."""

import shlex
import sys
from pathlib import Path

from pulumi_batchml.locations import cache_dir
from pulumi_batchml.sandbox import conda
from pulumi_batchml.sandbox.cache import once

PLUGIN = "pulumi-resource-aws"
PROGRAM_VARIABLE = "BATCHML_TERRAFORM_AWS"

_PACKAGE, _VERSION = "terraform-provider-aws", "6.46.0"


def terraform_program() -> Path:
    """Installed on first use."""
    prefix = cache_dir() / f"{_PACKAGE}-{_VERSION.replace('.', '-')}"
    once(prefix / "complete", lambda: conda.install(prefix, {_PACKAGE: _VERSION}))
    return next(path for path in sorted(prefix.rglob(f"{_PACKAGE}*")) if _is_program(path))


def install_plugin(folder: Path) -> None:
    """With `folder` on PATH, Pulumi starts our plugin in place of pulumi-aws's."""
    program = shlex.quote(str(terraform_program()))
    command = shlex.join([sys.executable, "-P", "-m", __package__])
    folder.mkdir(parents=True, exist_ok=True)
    plugin = folder / PLUGIN
    plugin.write_text(f'#!/bin/sh\n{PROGRAM_VARIABLE}={program} exec {command} "$@"\n')
    plugin.chmod(0o755)


def _is_program(path: Path) -> bool:
    return path.is_file() and bool(path.stat().st_mode & 0o100)
