"""A federation in the sandbox: its control plane, and a sandbox for each member."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pulumi_batchml.commands.prepare.members import member_stack, short_name
from pulumi_batchml.errors import BatchmlError, InputError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.engine import STACK, Engine
from pulumi_batchml.sandbox.hub import hub
from pulumi_batchml.sandbox.programs import all_programs
from pulumi_batchml.spec.stack_file import FederationStack

# A member's own stack may well be named like that of a lone sandbox.
FEDERATION_STACK = f"{STACK}-federation"


def check_is_local(stack: FederationStack) -> None:
    """Refuses one that could reach a real cluster."""
    hub().check_is_local(stack)
    for name, member in stack.spec.members.items():
        if not member.stack or member.endpoint or member.context:
            raise InputError(
                f"{stack.path}: members.{name} must be reached by its stack alone, since the "
                "sandbox starts it\n  fix: give its stack, and no kubeconfig, context or endpoint"
            )


@contextmanager
def started(home: SandboxHome, stack: FederationStack, *, keep: bool = False) -> Iterator[None]:
    """Starts what does not run yet, and deploys the members' platforms."""
    check_is_local(stack)
    with ExitStack() as running:
        if lifecycle.supervisor_pid(home) is None:
            lifecycle.stop(home)  # Members that outlived it lost their state with it.
            running.enter_context(lifecycle.started(home, hub().programs(), keep=keep))
        lifecycle.require_running(home)
        if not lifecycle.is_federation(home):
            raise BatchmlError(
                "the sandbox that runs is no federation\n  fix: batchml sandbox down"
            )
        home.state.mkdir(exist_ok=True)
        for name, said in stack.spec.members.items():
            member, programs = home.member(name), all_programs()
            if lifecycle.supervisor_pid(member) is None:
                running.enter_context(lifecycle.started(member, programs, keep=keep))
                member.state.symlink_to(home.state)  # So that the federation reads its outputs.
            own = member_stack(stack.spec, name, stack.folder)
            assert own
            assert said.stack
            Engine(member, programs, short_name(said.stack)).up(own)
        yield


def engine(home: SandboxHome) -> Engine:
    return Engine(home, hub().programs(), FEDERATION_STACK)
