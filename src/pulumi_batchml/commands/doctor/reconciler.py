"""Whether a reconciler leads, and another stands by. No job starts without one."""

import time
from collections.abc import Iterator

from pulumi_batchml.agent.gate.reading import seconds_at
from pulumi_batchml.commands.doctor.result import Result, ok, problem, warning
from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.model import labels

_WHERE = (labels.RECONCILER, labels.SYSTEM_NAMESPACE)
_LOOK = f"kubectl -n {labels.SYSTEM_NAMESPACE} %s deployment/{labels.RECONCILER}"


def reconciler(target: Target) -> Iterator[Result]:
    if not target.spec.has_gate:
        return
    deployment = target.api.get("apps/v1", "Deployment", *_WHERE)
    if "--gate" not in (dig(deployment, "spec", "template", "spec", "containers", 0, "args") or ()):
        yield ok("the gate's reconciler is not deployed yet; pulumi up will do that")
        return
    ready = dig(deployment, "status", "readyReplicas") or 0
    if (leader := _leader(target)) is None:
        detail = f"no reconciler holds the lease and {ready} are ready, so no job is let in"
        yield problem(detail, f"see why, with {_LOOK % ('logs' if ready else 'describe')}")
    elif ready < 2:
        detail = f"{leader} leads with no standby, so no job would start while it is replaced"
        yield warning(detail, f"keep two replicas ready; see {_LOOK % 'describe'}")
    else:
        yield ok(f"{ready} reconcilers are ready, and {leader} leads")


def _leader(target: Target) -> str | None:
    """This machine's clock may be wrong, so a lease that seems old is given time to be renewed."""
    lease = _lease(target)
    if not (lease.get("holderIdentity") and lease.get("renewTime")):
        return None
    seconds = lease.get("leaseDurationSeconds") or 0
    if abs(time.time() - seconds_at(lease["renewTime"])) > seconds:
        time.sleep(min(seconds, 60) / 3)
        earlier, lease = lease, _lease(target)
        if lease == earlier:
            return None
    return lease.get("holderIdentity")


def _lease(target: Target) -> Manifest:
    return dig(target.api.get("coordination.k8s.io/v1", "Lease", *_WHERE), "spec") or {}
