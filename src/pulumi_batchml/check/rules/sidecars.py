"""Rules about the containers that run beside a job's own."""

import re
from collections.abc import Iterator

from pulumi_batchml.check.analysis.meshes import injection
from pulumi_batchml.check.analysis.pod_sources import NAMESPACE, USUAL_NAMESPACE
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.runs import Run, runs
from pulumi_batchml.check.rules.subjects import gang_fault
from pulumi_batchml.check.rules.training_facts import in_templates
from pulumi_batchml.core.jobs.torchrun import words_of
from pulumi_batchml.core.kube.objects import Manifest

_SERVERS = re.compile(
    r"(.*/)?(cloud-?sql-proxy|gce-proxy|fluent-?bit|aws-for-fluent-bit|fluentd|filebeat|promtail"
    r"|vector|envoy|proxyv2|nginx|oauth2-proxy|dcgm-exporter|node-exporter|redis"
    r"|opentelemetry-collector[\w-]*|aws-otel-collector|cloudwatch-agent)([:@].*)?"
)
_FOREVER = re.compile(
    r"\bsleep\s+inf|\btail\s+(-\S+\s+){0,3}-[fF]\b|\bwhile\s+(true|:)|\btensorboard\s+--|sshd\s+-D"
)
_STOPS = re.compile(r"quitquitquit|\b(p?kill|killall|break|exit|timeout)\b|--pid")


@rule("mesh-sidecar-in-job", WARNING, runs, "the default injection of Istio, Linkerd and Vault")
def mesh_sidecar(run: Run, snapshot: Snapshot) -> Iterator[Fault]:
    """A mesh's proxy takes over the connections between ranks, which may start before it does. As
    a plain container it also outlives the job's own, so the pod never ends, and so does Vault's
    agent. A pod that asks for a native sidecar is passed, and the mesh's own settings are not read.

    Fix: opt the job's pods out of injection.
    """
    gang = run.gang
    namespace = snapshot.inventory.find(NAMESPACE, gang.namespace or USUAL_NAMESPACE)
    found = [(role, one) for role in gang.roles if (one := injection(role, namespace))]
    if not found:
        return
    roles, first = [role for role, _ in found], found[0][1]
    harms = []
    if first.is_proxy and not gang.is_loose and (gang.replicas > 1 or gang.can_grow):
        harms.append("come between its pods")
    if any(role in roles for role in run.facts.ending_roles(gang)):
        harms.append("keep the job from ending")
    if harms:
        source = f", by the mark on {first.namespace.reference}" if first.namespace else ""
        problem = f"gets {first.mesh}'s sidecar{source}, which can {' and '.join(harms)}"
        fix = f"{first.opt_out} {in_templates(gang, roles)}"
        yield gang_fault(gang, problem, fix, ("metadata",), [first.namespace], role=roles[0])


@rule("sidecar-never-ends", WARNING, runs, "Kubernetes 1.29 and later")
def never_ends(run: Run, _: Snapshot) -> Iterator[Fault]:
    """A pod ends only with all of its containers, so a proxy or a log shipper among them keeps a
    finished job on its nodes. Well-known servers and endless commands are recognised.

    Fix: move the container to initContainers, with restartPolicy: Always.
    """
    gang = run.gang
    if all(len(role.pod_spec["containers"]) == 1 for role in gang.roles):
        return
    for role in run.facts.ending_roles(gang):
        containers = role.pod_spec["containers"]
        endless = [index for index, one in enumerate(containers) if _is_endless(one)]
        if not 0 < len(endless) < len(containers) or role.pod_spec.get("shareProcessNamespace"):
            continue
        if any("quitquitquit" in word for one in containers for word in words_of(one)):
            continue
        name = containers[endless[0]].get("name")
        problem = f"runs {name} beside its work, and that never ends, so neither does the job"
        fix = f"move {name} to initContainers with restartPolicy: Always, "
        path = ("spec", "containers", endless[0])
        yield gang_fault(gang, problem, fix + in_templates(gang, [role]), path, role=role)
        return


def _is_endless(container: Manifest) -> bool:
    words = words_of(container)
    text, image = " ".join(words), container.get("image")
    if _STOPS.search(text):
        return False
    is_server = isinstance(image, str) and _SERVERS.fullmatch(image)
    is_scripted = any(word.endswith(("sh", "-cli")) for word in words[:1])
    return bool(_FOREVER.search(text) or (is_server and not is_scripted))
