"""Operators' namespaces, drivers' rights, nodes' lives and Karmada's fallbacks."""

from pulumi_batchml.core.kube.rbac import account_subjects, binding, role
from tests.rules.advice.edits import append, create, on, put, then
from tests.rules.advice.plain import run_with

PLACEMENT = "spec.placement"


def bind(reader):
    home = reader.words["namespace"]
    own = role("executors", [reader.fill("<it>")], home)
    create(own, binding("executors", own, account_subjects([(home, reader.words["name"])]), home))(
        reader
    )


def join_affinities(reader):
    (policy,) = reader.chosen
    placement = policy["spec"]["placement"]
    groups = placement.pop("clusterAffinities")
    groups += [more for group in groups for more in group.get("overflowAffinities", ())]
    names = [name for group in groups for name in group["clusterNames"]]
    placement["clusterAffinity"] = {"clusterNames": names}


JOIN = "replace clusterAffinities with one clusterAffinity of all their clusters"
SPREAD = "add the spread constraint <it>"

ADVICE = {
    "operator-watches-namespace": {
        "run it with <flag>": run_with("<flag>"),
        "run it with <flag> so that it watches all namespaces": run_with("<flag>"),
    },
    "spark-driver-manages-pods": {
        "add the rule <it> to <object>": on("<object>", append("rules", "<it>")),
        "bind <name> in namespace <namespace> to a Role with the rule <it>": bind,
    },
    "karmada-fallback-ignores-room": {
        JOIN: join_affinities,
        f"{JOIN}, and {SPREAD}, and set replicaSchedulingType to <type>": then(
            join_affinities,
            append(f"{PLACEMENT}.spreadConstraints", "<it>"),
            put(f"{PLACEMENT}.replicaScheduling.replicaSchedulingType", "<type>"),
        ),
    },
}
