"""Pods that their namespace, or the API server, refuses."""

import re

import yaml

from pulumi_batchml.core.model import labels
from tests.rules.advice.edits import (
    append,
    assign,
    create,
    drop,
    given,
    in_pods,
    on,
    put,
    rewrite,
    take_out,
    then,
)
from tests.rules.advice.plain import label
from tests.rules.cases import namespaces as cases
from tests.rules.cases.gangs import TRAINING
from tests.support import clusters as c

ENFORCE = "pod-security.kubernetes.io/enforce"


def set_each(reader):
    """Reads `set a to 1 and b to 2 in path; set c to 3 in path`."""
    for clause in reader.words["words"].split("; set "):
        pairs, _, path = clause.rpartition(" in ")
        if "--pytorch-init" in path:  # The check cannot read that file, only see that it is given.
            flag = f"{path.split()[-1]}=/etc/init.yaml"
            create(c.deployment(TRAINING, flag, "--gang-scheduler-name=volcano"))(reader)
            continue
        path = re.sub(r"(\w+) of (\w+)", r"spec.\2.\1", path)
        if "submitterPodTemplate" in path:
            put("spec.submitterPodTemplate", c.pod({"cpu": "100m"}))(reader)
        if "together with its overhead" in pairs:
            pairs = "memory to 2g and memoryLimit to 3g"
        for field, value in re.findall(r"(\S+) to ([^\s,]+)", pairs):
            put(f"{path}.{field}", yaml.safe_load(value))(reader)


def add_volumes(reader):
    for name, path in re.findall(r"a volume (\S+) to ([^\s;]+)", reader.fault.fix):
        append(path, c.SHM | {"name": name})(reader)


def remove_field(reader):
    """The one that the problem starts with."""
    drop(re.match(r"has \S*?(\w+)(:| in)", reader.fault.problem)[1])(reader)


def shorten(reader):
    metadata = reader.chosen[0]["metadata"]
    metadata["name"] = metadata["name"][: -reader.fill("<n>")]


def plain_name(reader):
    then(rewrite(r"3\.1", "3-1"), rewrite("^7b$", "b7"), rewrite("gpu_", "gpu-"))(reader)


SET_EACH = {"set <words>": set_each}
FROM_RANGE = {
    "remove <bound>.<name> of type <type> from <object>": on("<object>", drop("<bound>")),
}

ADVICE = {
    "pod-security-baseline": {
        "remove it": remove_field,
        "in <object>, remove it": on("<object>", remove_field),
        "remove it and mount an emptyDir with medium: Memory at /dev/shm": remove_field,
        # What the stack then writes on the namespace.
        "add <name> to teams.research.exceptions": given(
            on(
                "Namespace/",
                put(f"metadata.annotations.{labels.EXCEPTIONS}", "<name>"),
                label(ENFORCE, None),
            )
        ),
        "have that label of <object> lowered to <level>": on("<object>", label(ENFORCE, "<level>")),
    },
    "pod-security-restricted": {
        "set the label <key> of <object> to <value>": on("<object>", label("<key>", "<value>")),
        **SET_EACH,
    },
    "team-priority-allowed": {
        "use one of the platform's priorities or none": drop("priorityClassName"),
        "have an administrator label PriorityClass/<name> <key>=true": create(
            cases.priority(1000, "<name>", {"<key>": "true"})
        ),
    },
    "pod-outside-teams": {
        # Of what `prepare` does, only the move to the team's namespace bears on this.
        "prepare it for a team": then(
            create(c.obj("v1", "Namespace", "research", labels=cases.TEAM)),
            put("metadata.namespace", "research"),
        ),
        "remove its selector and toleration for <key>": take_out("<key>"),
    },
    "pod-affinity-in-namespace": {
        "remove <key>; the term then applies to the pod's own namespace": drop("<key>"),
    },
    "pod-meets-limit-range": {**FROM_RANGE, **SET_EACH},
    "claim-meets-limit-range": {
        "ask for <size> of storage": put("**.storage", "<size>"),
        **FROM_RANGE,
    },
    "pod-states-quota-resources": {
        "remove <key> from <field> of <object>": on("<object>", put("<field>.<key>", None)),
        **SET_EACH,
    },
    "gang-fits-resource-quota": {
        "raise <key> to <n> in <field> of <object>": on("<object>", put("<field>.<key>", "<n>")),
    },
    "generated-names-valid": {
        "shorten metadata.name by <n>": shorten,
        "use only lower-case letters, digits and dashes, a letter first in <field>": plain_name,
        "use only lower-case letters, digits, dashes and dots in <field>": plain_name,
    },
    "pod-spec-valid": {
        "add a volume <words>": add_volumes,
        "rename one of the containers <name>": in_pods("spec.initContainers.0.name", "another"),
        **SET_EACH,
    },
    "pod-reference-exists": {
        "correct <field>": assign("<field>", None),
        "create ServiceAccount/<name>": create(c.obj("v1", "ServiceAccount", "<name>", "ml")),
        "create RuntimeClass/<name>": create(c.obj("node.k8s.io/v1", "RuntimeClass", "<name>")),
    },
}
