"""python -m pulumi_batchml.cli."""

from pulumi_batchml.cli.main import main

main(prog_name="batchml")
