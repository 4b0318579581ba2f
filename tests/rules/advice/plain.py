"""Advice that reads the same in every rule, and edits that several topics need."""

import difflib
import re

from pulumi_batchml.core.kube.objects import mappings_in
from tests.rules.advice.edits import append, assign, drop, in_pods, on, put, reference, rewrite
from tests.rules.advice.scenes import STACK, platform_in
from tests.support.builders import prepared

_COUNTS = ("replicas", "minReplicas", "maxReplicas", "parallelism", "completions", "numNodes")
_COUNTS += ("instances", "size", "numOfHosts", "minMember", "minAvailable", "minCount")


def configure(path, value):
    return on(f"^{STACK}/", put(path, value))


def respell(reader):
    """The word of the problem that is most like the one that is suggested."""
    meant, words = reader.words["name"], re.findall(r"[\w./-]*\w", reader.fault.problem)
    written = difflib.get_close_matches(meant, [w for w in words if w != meant], 1, 0.3)[0]
    rewrite(rf"^{re.escape(written)}$", meant)(reader)


def shrink(most):
    """Gives no role more pods than that, and lowers the job's minimums with it."""

    def edit(reader):
        groups = [one for one in reader.objects if one["kind"] == "PodGroup"]
        for _, holder in mappings_in([*reader.chosen, *groups]):
            for key in holder.keys() & _COUNTS:
                holder[key] = min(holder[key], reader.fill(most))

    return edit


def in_containers(path, value):
    return in_pods(f"spec.containers.*.{path}", value)


def request(name, amount):
    return in_containers("resources", {key: {name: amount} for key in ("requests", "limits")})


def tolerate(reader):
    for pod in reader.pods():
        pod["spec"]["tolerations"] = [*pod["spec"].get("tolerations", ()), reader.fill("<it>")]


def run_with(flag):
    """For a controller's Deployment."""
    return append("spec.template.spec.containers.0.args", flag)


def remove_it(reader):
    """What the finding points at."""
    drop(reader.fault.path[-1])(reader)


def prepare(reader):
    (job,) = reader.chosen
    assert reference(reader.objects[0]).startswith(STACK), "there is no platform to prepare it for"
    ready = prepared(job, platform_in(reader.objects))
    job.clear()
    job.update(ready)


def label(key, value):
    return put(f"metadata.labels.{key}", value)


SET = assign("<field>", "<value>")
PLAIN = {
    **{
        f"{verb} {rest}": edit
        for verb in ("set", "raise", "lower")
        for rest, edit in {
            "pools.<field> to <value>": configure("pools.<field>", "<value>"),
            "<field> to <value>": SET,
            "its <field> to <value>": SET,
            "<field> of <object> to <value>": on("<object>", SET),
            "<field> in <object> to <value>": on("<object>", SET),
            "<field> to <value> in <object>": on("<object>", SET),
        }.items()
    },
    "set the label <key> to <value>": label("<key>", "<value>"),
    "remove it": remove_it,
    "remove <field>": assign("<field>", None),
    "remove the label <key>": label("<key>", None),
    "remove the annotation <key>": put("metadata.annotations.<key>", None),
    "remove the annotation": lambda r: put(f"**.annotations.{r.fault.path[-1]}", None)(r),
    "add the toleration <it>": tolerate,
    "did you mean <name>?": respell,
    "shrink the job": shrink(1),
}
