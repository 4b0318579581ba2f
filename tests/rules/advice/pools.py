"""Pools, and what may take their nodes from a gang."""

from tests.rules import test_our_platform as ours
from tests.rules.advice.edits import (
    JOBS,
    append,
    create,
    delete,
    drop,
    in_pods,
    leaves,
    on,
    put,
    rewrite,
    take_out,
    then,
)
from tests.rules.advice.plain import SET, configure
from tests.rules.advice.scenes import in_cluster, in_stack
from tests.rules.cases.case import VOLCANO
from tests.rules.cases.gangs import WHOLE
from tests.support import clusters as c
from tests.support.clusters import one_of

NODE = "spec.template.spec"


def require(value):
    """Here or in the pods' nodeSelector."""

    def select(reader):
        if reader.chosen[0]["kind"] != "SparkApplication":
            return in_pods("spec.nodeSelector.<key>", value)(reader)
        return put("**.nodeSelector.<key>", value)(reader)

    here = then(take_out("<key>"), append(f"{NODE}.requirements", one_of("<key>", value)))
    return [here, on(JOBS, select)]


def turn_on(reader):
    """What the chart makes of that setting."""
    name = reader.words["gate"]
    put("**.env.0.value", f"{name[0].upper()}{name[1:]}=true")(reader)


def pin_image(reader):
    was, alias = str(reader.chosen), reader.words["alias"]
    assert ("bottlerocket" in was) == ("bottlerocket" in alias), "that is another operating system"
    put("spec.amiSelectorTerms", [{"alias": alias}])(reader)


def size_disk(reader):
    spec, name = reader.chosen[0]["spec"], reader.words["device"]
    others = [one for one in spec.get("blockDeviceMappings", ()) if one["deviceName"] != name]
    spec["blockDeviceMappings"] = [
        *others,
        {"deviceName": name, "ebs": {"volumeSize": reader.words["size"]}},
    ]


def drop_requirement(reader):
    """That of the architecture, or else of the misspelt type."""
    requirements = reader.chosen[0]["spec"]["template"]["spec"]["requirements"]
    del requirements[int("arm64" in str(requirements))]


def list_primary(reader):
    put("spec.networkInterfaces.0.deviceIndex", "<index>")(reader)
    append("spec.networkInterfaces", "<it>")(reader)


def pin(*edits):
    return then(put("spec.headGroupSpec.template.spec.nodeSelector.<key>", "<pool>"), *edits)


RAID = on("NodeClass/", put("spec.instanceStorePolicy", "RAID0"))
DISK = "set the volumeSize of <device> to <size> in the blockDeviceMappings of <object>"
DISK_FIXES = {
    DISK: on("<object>", size_disk),
    "set instanceStorePolicy: RAID0 there so that local NVMe counts": RAID,
}
AUTO_MODE_KEY = {"write <new> for <old>, as EKS Auto Mode does": rewrite("^<old>$", "<new>")}
OTHER_TYPES = {
    "replace <old> with <words>": lambda reader: [
        rewrite("^<old>$", name)(reader) for name in reader.words["words"].split(", ")
    ],
}

ADVICE = {
    "gang-pod-unpinned": {
        "give headgroup the nodeSelector <key>: <pool>": pin(leaves("gang-pod-do-not-disrupt")),
        "give headgroup the nodeSelector <key>: <pool>, and in NodePool <name> set <field> to "
        "<value>": pin(on("NodePool/<name>", SET), leaves("gang-pod-do-not-disrupt")),
        "annotate its pod template with <key>: <value>": in_pods(
            "metadata.annotations.<key>", "<value>"
        ),
    },
    "gang-pool-has-no-machine": {
        "correct their spelling": then(rewrite("2xlrge", "2xlarge"), rewrite("arm64", "amd64")),
        "drop the one that excludes the others": drop_requirement,
        "name the types in <field>, not in an override": then(
            delete, configure("<field>", ["p5.48xlarge"])
        ),
        "remove <field>, so that a node gets its EFA devices when a pod asks for one": drop(
            "<field>"
        ),
        **AUTO_MODE_KEY,
        **OTHER_TYPES,
    },
    "gang-pool-names-types": OTHER_TYPES,
    "node-class-scratch-disk": {
        "change that deviceName to <name>": put("spec.blockDeviceMappings.0.deviceName", "<name>"),
        "set the volumeSize of <device> to <size>": size_disk,
    },
    "gang-scratch-fits-disk": {**DISK_FIXES, "set instanceStorePolicy: RAID0 in <object>": RAID},
    "node-class-max-pods": {
        "set ENABLE_PREFIX_DELEGATION to true in <object>": on(
            "<object>", put("**.env.0.value", "true")
        ),
    },
    "node-class-interfaces": {
        "list <it>, and move what is there to deviceIndex <index>": list_primary,
        "remove the second": lambda reader: reader.chosen[0]["spec"]["networkInterfaces"].pop(),
    },
    "node-class-public-ip": {
        "remove <field>, and give the nodes private subnets with a NAT gateway": drop("<field>"),
    },
    "gang-pool-consolidation": {
        "set <field> to <value>": then(SET, leaves("gang-pod-do-not-disrupt")),
        "set <field> to <value> and consolidateAfter to <time>": then(
            SET,
            put("spec.disruption.consolidateAfter", "<time>"),
            leaves("gang-pod-do-not-disrupt"),
        ),
    },
    "gang-pool-drift": {
        "keep a budget of <nodes> nodes for the reason <reason>": append(
            "spec.disruption.budgets", {"nodes": "<nodes>", "reasons": ["<reason>"]}
        ),
    },
    "gang-pool-never-shrinks": {
        "set it to <time>": put("**.consolidateAfter", "<time>"),
        "give that budget the reasons <a> and <b>": put("**.budgets.0.reasons", ["<a>", "<b>"]),
    },
    "gang-pool-no-spot": {
        "require <key>: <value>, here or in the pods' nodeSelector": require("<value>"),
        "remove spot from <field>, unless jobs checkpoint often": configure(
            "<field>", ["on-demand"]
        ),
    },
    "ami-pinned": {
        "pin it in amiSelectorTerms, with an alias such as <alias>": pin_image,
    },
    "gang-pod-do-not-disrupt": {
        "annotate each pod template with <key>: <value>": in_pods(
            "metadata.annotations.<key>", "<value>"
        ),
    },
    "gang-priority-floor": {
        "use a priority above <floor>": in_pods("spec.priorityClassName", None),
    },
    "gang-pool-keeps-marks": {
        "keep <key>: <value> in <field>": put("<field>.<key>", "<value>"),
        "keep <key>=<value>:<effect> in <field>": append(
            "<field>", {"key": "<key>", "value": "<value>", "effect": "<effect>"}
        ),
    },
    "gang-pool-single-zone": {
        "require one value of <key>, here or in the pods' nodeSelector": require("us-west-2a"),
    },
    "reservation-usable": {
        "add reserved to karpenter.sh/capacity-type": append(
            f"{NODE}.requirements.2.values", "reserved"
        ),
        "set settings.featureGates.<gate> to true": turn_on,
    },
    "static-pool-gate": {
        "set settings.featureGates.<gate> to true in Karpenter's chart": on(
            "Deployment/karpenter", turn_on
        ),
    },
    "device-plugin-reaches-pool": {
        "install one": create(c.daemon_set()),
        "add that label to the pool": on(
            "NodePool/", put("spec.template.metadata.labels.gpu", "yes")
        ),
    },
}

MISLABELLED = ours.pool({"template": {"metadata": {"labels": {"batchml.io/pool": "other"}}}})
SCENES = [
    in_cluster("device-plugin-reaches-pool", [*VOLCANO, c.vcjob(), WHOLE[0]], complete=True),
    in_stack("gang-pool-keeps-marks", MISLABELLED),
]
