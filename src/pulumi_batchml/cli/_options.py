"""What several commands take."""

from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from pulumi_batchml.errors import BatchmlError

Command = TypeVar("Command", bound=Callable[..., Any])


def stack_option(**settings: Any) -> Callable[[Command], Command]:
    return click.option("--stack", shell_complete=_stacks, **settings)


def _stacks(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    from pulumi_batchml.spec.stack_file import stack_files

    try:
        names = [name for name in stack_files() if name.startswith(typed)]
    except BatchmlError:
        names = []
    return [*map(CompletionItem, names)] or [CompletionItem(typed, type="file")]
