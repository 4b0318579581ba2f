"""Kueue."""

from dataclasses import replace

from tests.rules.advice.edits import (
    append,
    assign,
    create,
    delete,
    drop,
    given,
    in_pods,
    leaves,
    on,
    put,
    rewrite,
    take_out,
    then,
)
from tests.rules.advice.plain import SET, label, shrink, tolerate
from tests.rules.cases import kueue as cases
from tests.rules.cases.ranks import jobset
from tests.support import clusters as c

CONFIG = "data.*.json"
UNLABEL = then(label("<key>", None), leaves("gang-has-group"))


def quotas(reader):
    """Those of the flavor that the fix names."""
    flavors = reader.chosen[0]["spec"]["resourceGroups"][0]["flavors"]
    (own,) = (one for one in flavors if one["name"] == reader.words["flavor"])
    return [one for one in own["resources"] if one["name"] == reader.words["resource"]]


def in_quota(key, value):
    return lambda reader: put(key, value)(replace(reader, chosen=quotas(reader)))


def cover(reader):
    append("**.coveredResources", "<name>")(reader)
    append("**.flavors.*.resources", {"name": "<name>", "nominalQuota": "<n>"})(reader)


def as_job_set(reader):
    then(delete, create(cases.queued(jobset(c.pod()))))(reader)


def fewer_pods(reader):
    """Bare pods are one job, and a lone pod can only ask for less."""
    pods = [one for one in reader.objects if one["kind"] == "Pod"]
    reader.objects[:] = [one for one in reader.objects if one not in pods[1:]]
    then(shrink(1), rewrite("^201$", "1"))(reader)


JOB_SET = {"use a kind that Kueue manages, such as JobSet": as_job_set}

ADVICE = {
    "kueue-kind-unmanaged": {
        "add <name> to <field> of Kueue's config in <object>": on(
            "<object>", append(f"{CONFIG}.<field>", "<name>")
        ),
        "remove the label <key>": UNLABEL,
        "remove the label <key> and suspend": then(UNLABEL, drop("suspend")),
        "use a kind that it has, such as JobSet": as_job_set,
        "use <version>": then(put("apiVersion", "<version>"), drop("schedulingPolicy")),
        "make <field> of Kueue's config in <object> select that namespace": on(
            "<object>", assign("<field>", {})
        ),
    },
    "kueue-job-supported": {
        "annotate it with <key>: <value>": put("metadata.annotations.<key>", "<value>"),
        "set <a> and <b> to <value>": then(put("<a>", "<value>"), put("<b>", "<value>")),
    },
    "kueue-queue-exists": {
        "create a LocalQueue <name> in namespace <namespace>": create(
            cases.local_queue("<name>", "<namespace>")
        ),
        "change that name to <value> in <field>": SET,
        "create the ClusterQueue <name>": create(cases.cluster_queue(name="<name>")),
    },
    "kueue-queue-active": {
        "create the ResourceFlavor <name>": create(cases.flavor("<name>")),
        "create the AdmissionCheck budget": then(create(cases.CHECK), leaves("kueue-queue-active")),
    },
    "kueue-namespace-allowed": {
        "set <field> to <value>, which selects all": SET,
        "label Namespace <name> with <key>=<value>": on(
            "Namespace/<name>", label("<key>", "<value>")
        ),
    },
    "kueue-priority-class-exists": {
        "create the <kind> <name>": create(c.obj(cases.API, "<kind>", "<name>", value=100)),
    },
    "kueue-resource-uncovered": {
        "add <name> to coveredResources of ClusterQueue <queue>, and give that group's flavors a "
        "nominalQuota of at least <n> of <same>": on("ClusterQueue/<queue>", cover),
    },
    "kueue-flavor-allows-pod": {
        "in worker, add the toleration <it>": tolerate,
        "in worker, change its selector or affinity to accept <key>=<value>": then(
            given(create(c.pool("<value>"))), in_pods("spec.nodeSelector.<key>", "<value>")
        ),
        "in worker, remove the annotation <key>": in_pods("metadata.annotations.<key>", None),
    },
    "kueue-gang-fits-quota": {
        "in flavor <flavor> of ClusterQueue <queue> "
        "raise the nominalQuota of <resource> to <n>": on(
            "ClusterQueue/<queue>", in_quota("nominalQuota", "<n>")
        ),
        "shrink the job": fewer_pods,
    },
    "kueue-flavor-matches-pool": {
        "remove <key>=<value> from <field>": put("<field>.<key>", None),
        "set the labels of pool <name> there instead": assign(
            "spec.nodeLabels", {"pool": "<name>"}
        ),
    },
    "kueue-topology-from-zero": {
        "remove <field>, and the topology annotations of the jobs' pods": assign("<field>", None),
    },
    "kueue-flavors-split-gang": {
        "add nodeSelector <it> to every role": in_pods("spec.nodeSelector", "<it>")
    },
    "kueue-reclaim-hits-quota": {
        "set borrowingLimit of <resource> in flavor <flavor> to 0, and borrow through a second "
        "ClusterQueue whose nominalQuota is 0": then(
            in_quota("borrowingLimit", 0), create(cases.lender(0, "loans"))
        ),
    },
    "kueue-gates-placeholders": {"remove <name> from integrations.frameworks": take_out("<name>")},
    "kueue-volcano-pod-group": {
        **JOB_SET,
        "remove its labels for Kueue": in_pods("metadata.labels", None),
    },
    "kueue-pods-queued-singly": JOB_SET,
    "kueue-no-provisioning-request": {
        "remove it from each ClusterQueue and delete it, unless Cluster Autoscaler "
        "provides nodes": delete,
    },
    "kueue-pods-ready-timeout": {"set waitForPodsReady.timeout to <time>": rewrite("5m", "<time>")},
}
