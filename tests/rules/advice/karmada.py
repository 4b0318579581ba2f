"""Karmada."""

from pulumi_batchml.integrations.karmada.analysis import FUNCTIONS
from tests.rules.advice.edits import (
    append,
    assign,
    create,
    delete,
    drop,
    on,
    put,
    reference,
    rewrite,
    said,
    then,
)
from tests.rules.advice.plain import run_with
from tests.rules.cases.connections import MEMBERS
from tests.rules.cases.karmada import scheduler
from tests.support.clusters import interpreter

PLACEMENT = "spec.placement"
DUPLICATED = put(f"{PLACEMENT}.replicaScheduling.replicaSchedulingType", "<type>")


def interpret(reader):
    """With a script for each operation that the fix names."""
    (policy,) = (one for one in reader.objects if one["kind"] == "PropagationPolicy")
    names = [name for hole, name in reader.words.items() if hole != "kind"]
    assert set(names) <= FUNCTIONS.keys(), "Karmada has no such operation"
    scripts = {name: f"function {FUNCTIONS[name]}() end" for name in names}
    create(interpreter(policy["spec"]["resourceSelectors"][0], **scripts))(reader)


def run_with_gate(reader):
    """The check cannot tell that it is off until it has the scheduler."""
    if "Deployment/karmada-scheduler" not in map(reference, reader.objects):
        create(scheduler())(reader)
    on("Deployment/<program>", run_with("--feature-gates=<gate>"))(reader)


ADVICE = {
    "karmada-policy-selects-nothing": {
        "put the labels that it selects into <field> of <object>": on(
            "<object>", put("<field>", {"fleet": "yes"})
        ),
    },
    "karmada-clusters-exist": {
        "register that cluster, and give it to the check": create(
            MEMBERS[0] | {"metadata": {"name": said(r"the cluster (\w+)")}}
        ),
        "select a cluster that is there, as with <it>": assign("clusterAffinity", "<it>"),
    },
    "karmada-max-groups-missing": {
        "set maxGroups to <n>": put(f"{PLACEMENT}.spreadConstraints.0.maxGroups", "<n>"),
    },
    "karmada-gang-single-cluster": {
        "add the spread constraint <it>, and set replicaSchedulingType to <type>": then(
            append(f"{PLACEMENT}.spreadConstraints", "<it>"), DUPLICATED
        ),
    },
    "karmada-spread-ignored": {"set replicaSchedulingType to <type>": DUPLICATED},
    "karmada-models-hide-gpus": {
        "run <program> with the gate <gate>": run_with_gate,
    },
    "karmada-failover-double-run": {
        "set purgeMode to <mode>": put("spec.failover.*.purgeMode", "<mode>"),
    },
    "karmada-failover-too-eager": {
        "set tolerationSeconds to <n>": put(
            "spec.failover.application.decisionConditions.tolerationSeconds", "<n>"
        ),
        "remove the failover": drop("failover"),
    },
    "karmada-interpreter-missing": {
        "add a ResourceInterpreterCustomization with <a> and <b>": interpret,
    },
    "karmada-components-gate-off": {
        "turn it on in karmada-controller-manager, karmada-scheduler and karmada-webhook": on(
            "Deployment/karmada-", run_with("--feature-gates=MultiplePodTemplatesScheduling=true")
        ),
    },
    "karmada-deps-not-propagated": {
        "turn it on": rewrite("PropagateDeps=false", "PropagateDeps=true"),
        "add a ResourceInterpreterCustomization with <a>": interpret,
    },
    "karmada-autoscaler-retain": {
        "add a ResourceInterpreterCustomization for <kind> with <a>": interpret,
    },
    "karmada-volcano-task-min": {
        "set that task's minAvailable to <n>": put("spec.tasks.0.minAvailable", "<n>"),
    },
    "karmada-component-name": {"shorten it to <n> characters": rewrite("^(g{<n>})g+$", r"\1")},
    "karmada-interpreter-conflict": {"merge the two": delete},
    "karmada-lua-unsupported": {
        "name the function <name>": rewrite(r"function \w+", "function <name>"),
        "do without it": rewrite(r"return .*(gsub|load).*", "return true"),
        "add local kube = <call>": rewrite("^function", "local kube = <call>\nfunction"),
    },
}
