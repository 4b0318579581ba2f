"""Our own platform."""

from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.core.model import labels
from tests.rules import test_system_nodes as system_nodes
from tests.rules.advice.edits import delete, put
from tests.rules.advice.plain import configure, prepare
from tests.rules.advice.scenes import Scene, for_team, in_cluster, in_stack
from tests.rules.test_our_platform import with_minimum
from tests.support import clusters as c
from tests.support.builders import lone_pod, prepared, pytorch_job, view
from tests.support.slots import view_with_slots

MARK = f"metadata.annotations.{labels.PREEMPTIBLE}"


def marked(job, value):
    return merge_patch(job, {"metadata": {"annotations": {labels.PREEMPTIBLE: value}}})


def as_deployment(reader):
    (pod,) = reader.chosen
    template = {"metadata": {"annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]}
    pod |= {"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": template}}


def on_slots(objects):
    return view_with_slots().options(objects[0], kind_of(objects[0]))[0].findings


ADVICE = {
    "guard-is-whole": {
        "put it back as batchml render prints it": delete,
        "remove <field> once the migration is done": configure("<field>", None),
    },
    "team-has-queues": {"put it back as batchml render prints it": delete},
    "gate-knows-pool": {"put them back as batchml render prints them": delete},
    "gang-needs-reservation": {
        "set <field>": configure("<field>", "cr-0123456789abcdef0"),
        "its startDeadline to release them": configure("pools.h100.startDeadline", "20m"),
        "its zones to try elsewhere": configure(
            "pools.h100", {"zone": None, "zones": ["us-west-2a", "us-west-2b"]}
        ),
    },
    "gang-uses-own-queue": {"run it through batchml prepare for its team": prepare},
    "gang-keeps-to-own-nodes": {"run it through batchml prepare --team research": prepare},
    "preemptible-pod-returns": {"run it as a Deployment": as_deployment},
    "controllers-fit-system-nodes": {
        "set <field> to <value>": configure("<field>", "<value>"),
        "<field> to <value>": configure("<field>", "<value>"),
    },
    "yk-gang-fits-slot": {
        "give it fewer pods at most": put("**.Worker.replicas", 1),
        "a larger slot in <field>": [],  # Only release 0.1.0 reads that setting.
    },
    "gang-preemptible-holds": {
        'write "true" or "false"': [put(MARK, "true"), put(MARK, "false")],
        "have the platform's owner turn <field> on": configure("<field>", True),
    },
}

ASTRAY = c.edited(prepared(pytorch_job(2)), "spec.runPolicy.schedulingPolicy.queue", "shared-cpu")
SCENES = [
    in_stack("guard-is-whole", {"guard": {"enforce": "warn"}}),
    for_team("gang-uses-own-queue", ASTRAY, is_prepared=True),
    for_team(
        "gang-keeps-to-own-nodes",
        marked(prepared(pytorch_job(2, gpus=1)), "true"),
        is_prepared=True,
    ),
    for_team("gang-preemptible-holds", marked(prepared(pytorch_job(2)), "yes"), is_prepared=True),
    in_cluster("preemptible-pod-returns", [*view()._described.objects, marked(lone_pod(), "true")]),
    in_stack("controllers-fit-system-nodes", system_nodes.created()),
    Scene("yk-gang-fits-slot", [with_minimum(pytorch_job(7), 2)], on_slots),
]
