"""batchml check, run as a user would."""

import json
from pathlib import Path

import yaml
from click.testing import CliRunner

from pulumi_batchml.cli.main import main


def batchml(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)


def write(name, *objects):
    (file := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump_all(json.loads(json.dumps(objects)), sort_keys=False))
    return file


def report(*arguments):
    result = batchml("check", *arguments, "--format=json")
    return result.exit_code, json.loads(result.stdout)


def rules(*arguments):
    status, document = report(*arguments)
    return status, [found["rule"] for found in document["findings"]]


def found(*arguments):
    """Each finding's severity, rule and file."""
    return [(f["severity"], f["rule"], f["file"]) for f in report(*arguments)[1]["findings"]]


def verdicts(*arguments):
    return {gang["object"]: gang["fit"] for gang in report(*arguments)[1]["gangs"]}
