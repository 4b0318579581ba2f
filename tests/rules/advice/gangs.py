"""What makes a job a gang."""

from tests.rules.advice.edits import assign, create, drop, in_pods, on, put, said, then
from tests.rules.advice.plain import SET, label, remove_it, request, run_with
from tests.rules.cases import groups as cases
from tests.support import clusters as c

UNLESS = ", unless the job can work without the others"
EVERY_SCHEDULER = in_pods("spec.schedulerName", "<name>")
JOINS = in_pods("metadata.annotations.<key>", "<group>")


def to_volcano(reader):
    """With all that Volcano itself needs."""
    create(c.queue(), c.volcano_config(), c.REVEAL, c.GATE)(reader)
    if reader.chosen[0]["kind"] == "PyTorchJob":
        put("spec.runPolicy.schedulingPolicy.queue", "training")(reader)
        return
    in_pods("spec.schedulerName", "volcano")(reader)
    in_pods("metadata.annotations", cases.GROUP_NAME)(reader)
    create(c.pod_group(queue="training", minMember=reader.chosen[0]["spec"]["parallelism"]))(reader)


def set_policy(reader):
    key = "schedulingPolicy" if reader.chosen[0]["kind"] == "PodGroup" else "podGroups.1.policy"
    assign(f"spec.{key}", "<value>")(reader)


def add_leader(reader):
    tasks = reader.chosen[0]["spec"]["tasks"]
    tasks.append(tasks[0] | {"name": reader.words["name"], "replicas": 1})
    tasks[0]["replicas"] -= 1


PLUGIN_FLAG = put("spec.plugins.pytorch", ["<flag>"])

ADVICE = {
    "gang-min-exceeds-replicas": {
        "remove it": drop("minAvailable"),
        "name that group in Master too": in_pods("spec", cases.JOINS),
    },
    "gang-leader-exists": {
        "rename the task <old> to <name>": put("spec.tasks.0.name", "<name>"),
        "give the plugin <flag>": PLUGIN_FLAG,
        "move one of its pods into a task named <name>": add_leader,
    },
    "gang-workers-exist": {
        "rename that task": put("spec.tasks.1.name", said(r"task named (\w+)")),
        "give the plugin <flag>": PLUGIN_FLAG,
    },
    "gang-min-partial": {
        f"raise <field> to <value>{UNLESS}": SET,
        f"raise <field> in <object> to <value>{UNLESS}": on("<object>", SET),
        f"make each group's minReplicas equal to its replicas{UNLESS}": assign("minReplicas", 4),
    },
    "gang-pod-launches-node": {
        "ask for <name> in resources instead": then(remove_it, request("<name>", "1")),
    },
    "gang-no-depends-on": {"remove dependsOn from <role>": drop("dependsOn")},
    "gang-efa-requested": {"add <name> to its requests and limits": request("<name>", "1")},
    "gang-scheduler-name": {"set schedulerName to <name> in every role": EVERY_SCHEDULER},
    "gang-has-group": {
        "add a PodGroup, and name it in the pods' annotation <key>": then(
            create(c.pod_group(queue="training")), in_pods("metadata.annotations.<key>", "train")
        ),
        "annotate the job with <key>": put("metadata.annotations.<key>", "4"),
        "label it with <key>": label("<key>", "true"),
        "send it to a gang scheduler": to_volcano,
        "send it to a gang scheduler, and set up <object> for that with <flag>": then(
            to_volcano, on("<object>", run_with("<flag>=volcano"))
        ),
        "run <program> with <flag>, and give the check its Deployment too": then(
            to_volcano, create(c.deployment("kubeflow/<program>:v1.9.4", "<flag>=volcano"))
        ),
        "set the policy in <object> to <value>": on("<object>", set_policy),
        "set <field> to <value> in <object>": on("<object>", put("data.*.json.<field>", "<value>")),
        "set schedulerName to <name> in each template": EVERY_SCHEDULER,
    },
    "gang-grouping-known": {
        "send it to a gang scheduler": then(
            to_volcano, create(c.deployment("vc-scheduler:v1.15.1"))
        ),
        "check that one by hand and waive this finding": [],  # That changes no input.
    },
    "gang-podgroup-exists": {
        "create that PodGroup in its namespace, and give it to the check": create(
            c.pod_group("scheduling.x-k8s.io/v1alpha1")
        ),
        "move <object> from the namespace <old> to <new>": on(
            "<object>", put("metadata.namespace", "<new>")
        ),
    },
    "podgroup-name-clash": {"rename one": put("metadata.name", "another")},
    "podgroup-has-pods": {
        "give each pod template the annotation <key>: <group>": JOINS,
        "give each pod template the annotation <key>: <group>, and the schedulerName <name>": then(
            JOINS, EVERY_SCHEDULER
        ),
        "set <field> to <value> in each pod template": in_pods("spec.<field>", "<value>"),
    },
    "disruption-budget-selects-pods": {
        "put the labels that it selects on the pod templates of <object>": lambda reader: on(
            "<object>",
            in_pods("metadata.labels", reader.chosen[0]["spec"]["selector"]["matchLabels"]),
        )(reader),
    },
}
