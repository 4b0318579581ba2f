"""Builds the platform or the federation that the stack declares."""

from pulumi_batchml import run_stack

run_stack()
