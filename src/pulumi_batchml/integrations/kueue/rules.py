"""Kueue's rules, and those about its own settings in front of Karpenter."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.controllers import CLUSTER_AUTOSCALER
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import UNDECIDED, WARNING, Fault, fault
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.check.rules.topics import Topic, rules_in
from pulumi_batchml.core.kube.duration import seconds_in
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.kueue import (
    exception_rules,
    queue_rules,
    quota_rules,
    running_rules,
)
from pulumi_batchml.integrations.kueue.config import Setting, config_files, parsed
from pulumi_batchml.integrations.kueue.keys import ADMISSION_CHECK, CLUSTER_QUEUE
from pulumi_batchml.integrations.kueue.release import KUEUE_RELEASE

_PROVISIONING = "kueue.x-k8s.io/provisioning-request"
_START_SECONDS = 900


def _admission_checks(snapshot: Snapshot) -> list[Setting]:
    path = ("spec", "controllerName")
    entries = snapshot.inventory.of(ADMISSION_CHECK)
    return [Setting(entry, path, entry.at(*path)) for entry in entries]


@rule("kueue-no-provisioning-request", WARNING, _admission_checks, KUEUE_RELEASE, KARPENTER)
def provisioning_request(check: Setting, snapshot: Snapshot) -> Iterator[Fault]:
    """Karpenter does not implement ProvisioningRequest, so that admission check is never passed.

    Fix: remove the check.
    """
    if check.value != _PROVISIONING or snapshot.around.operator(CLUSTER_AUTOSCALER):
        return
    queues = snapshot.inventory.of(CLUSTER_QUEUE)
    yield fault(
        check.entry,
        "waits for a ProvisioningRequest, which Karpenter never answers, so no job is admitted",
        "remove it from each ClusterQueue and delete it, unless Cluster Autoscaler provides nodes",
        check.path,
        (queue for queue in queues if repr(check.entry.name) in repr(queue.at("spec"))),
        None if snapshot.pools or snapshot.karpenter else UNDECIDED,
    )


def _kueue_configs(snapshot: Snapshot) -> list[Setting]:
    return config_files(snapshot.inventory)


@rule("kueue-pods-ready-timeout", WARNING, _kueue_configs, KUEUE_RELEASE, KARPENTER)
def pods_ready_timeout(file: Setting, _: Snapshot) -> Iterator[Fault]:
    """Kueue requeues a job whose pods are not ready in time, by default without end. The time must
    cover a node's launch and the image's pull.

    Fix: set waitForPodsReady.timeout to 30m, and cap requeuingStrategy.backoffLimitCount.
    """
    try:
        config = parsed(file)
    except InputError as error:
        yield fault(
            file.entry, f"has a config that Kueue cannot read: {error}", "correct it", file.path
        )
        return
    wait = dig(config, "waitForPodsReady")
    # Before v1beta2 it had a switch, and a default of 5 minutes.
    has_switch = str(dig(config, "apiVersion")).endswith("v1beta1")
    if not isinstance(wait, dict) or wait.get("enable", not has_switch) is False:
        return
    timeout = wait.get("timeout") or ("5m" if has_switch else "30m")
    if (seconds := seconds_in(timeout)) is not None and seconds < _START_SECONDS:
        problem = (
            f"requeues a job that is not ready after {timeout}, which a cold start can outlast"
        )
        yield fault(file.entry, problem, "set waitForPodsReady.timeout to 30m", file.path)


PROVIDES = (
    Topic(
        "Kueue",
        *rules_in(queue_rules, quota_rules, running_rules, exception_rules),
        provisioning_request,
        pods_ready_timeout,
    ),
)
