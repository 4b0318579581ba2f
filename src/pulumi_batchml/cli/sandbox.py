"""batchml sandbox."""

import os
import shlex
from contextlib import nullcontext

import click

from pulumi_batchml.errors import InputError
from pulumi_batchml.locations import SandboxHome

_PASS_THROUGH = {"ignore_unknown_options": True, "help_option_names": []}


@click.group()
def sandbox() -> None:
    """A local cluster with the real controllers and fake machines. Needs no AWS or Docker."""


@sandbox.command()
@click.option("--stack", default="sandbox", show_default=True, help="A stack's name or file.")
@click.option("--empty", is_flag=True, help="Start only the cluster and its Karpenter.")
def up(stack: str, empty: bool) -> None:
    """Start the sandbox unless it runs, and deploy a stack to it with pulumi up."""
    from pulumi_batchml.jobs.preflight import checked_plan
    from pulumi_batchml.sandbox import lifecycle
    from pulumi_batchml.sandbox.engine import Engine
    from pulumi_batchml.sandbox.programs import all_programs
    from pulumi_batchml.spec.stack_file import load_stack

    loaded = None if empty else load_stack(stack)
    if loaded:
        if loaded.spec.cluster.mode != "sandbox":
            raise InputError(
                f"{loaded.path}: cluster.mode is {loaded.spec.cluster.mode}\n"
                "  fix: use a copy of the stack with mode: sandbox"
            )
        for warning in checked_plan(loaded.spec, loaded.folder).warnings:
            click.echo(warning, err=True)
    home, programs = SandboxHome.default(), all_programs()
    runs = lifecycle.supervisor_pid(home) is not None
    with nullcontext() if runs else lifecycle.started(home, programs, keep=True):
        lifecycle.require_running(home)
        if loaded:
            Engine(home, programs).up(loaded)
    click.echo("The sandbox is up. Use it with `batchml sandbox kubectl`, or with")
    click.echo(f"  export KUBECONFIG={shlex.quote(str(home.kubeconfig))}")


@sandbox.command()
def status() -> None:
    """Show the sandbox's controllers and nodes. Exits with 1 if it is not running."""
    from pulumi_batchml.sandbox.status import status_lines

    click.echo("\n".join(status_lines(SandboxHome.default())))


@sandbox.command()
def down() -> None:
    """Stop the sandbox. All that was in it is gone; its logs stay until the next start."""
    from pulumi_batchml.sandbox.lifecycle import stop

    stopped = stop(SandboxHome.default())
    click.echo("The sandbox is stopped." if stopped else "No sandbox was running.")


@sandbox.command(context_settings=_PASS_THROUGH)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def kubectl(arguments: tuple[str, ...]) -> None:
    """Run kubectl on the sandbox."""
    _become("kubectl", arguments)


@sandbox.command(context_settings=_PASS_THROUGH)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def pulumi(arguments: tuple[str, ...]) -> None:
    """Run pulumi on the stack that was last deployed to the sandbox."""
    _become("pulumi", arguments)


def _become(program: str, arguments: tuple[str, ...]) -> None:
    from pulumi_batchml.sandbox.engine import Engine
    from pulumi_batchml.sandbox.lifecycle import require_running
    from pulumi_batchml.sandbox.programs import all_programs

    require_running(home := SandboxHome.default())
    programs = all_programs()
    engine = Engine(home, programs)
    environment = engine.environment()
    if program == "pulumi" and engine.project.exists():
        os.chdir(engine.project)
    os.execve(programs.paths[program], [program, *arguments], environment)
