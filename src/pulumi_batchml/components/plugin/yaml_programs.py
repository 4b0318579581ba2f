"""What a YAML program is told of the specs' types: nothing, so that the specs alone judge it.

Pulumi's YAML host checks a program against the schema, and refuses values that the specs take. It
takes a map's entry for the key of that name inside it, as in `volumes: {fsx: {fsx: ...}}`. Nor does
it know `max_nodes`, or a number in quotes.
"""

import json
import re
from pathlib import Path

import yaml

from pulumi_batchml.components.plugin.schema import ANY, Schema

_PROJECT_FILES = ("Pulumi.json", "Pulumi.yaml", "Pulumi.yml")


def is_yaml_project(folder: Path) -> bool:
    """The engine starts a plugin in the program's folder, and does not say which host asks."""
    files = (parent / name for parent in (folder, *folder.parents) for name in _PROJECT_FILES)
    if (project := next(filter(Path.is_file, files), None)) is None:
        return False
    # The base loader knows no tags or types, so it reads whatever Pulumi has read.
    runtime = yaml.load(project.read_bytes(), yaml.BaseLoader).get("runtime")
    return bool((runtime.get("name") if isinstance(runtime, dict) else runtime) == "yaml")


def without_named_types(schema: Schema) -> Schema:
    loose: Schema = json.loads(re.sub(r'#/types/[^"]+', ANY, json.dumps(schema)))
    return loose | {"types": {}}
