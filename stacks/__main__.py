"""Builds the platform that the stack's `batchml:platform` declares."""

from pulumi_batchml import run_stack

run_stack()
