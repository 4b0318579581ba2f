"""The gate in a job's pod templates."""

from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model import labels

_GATE = {"name": labels.QUOTA_GATE}


def set_gate(job: Manifest, kind: JobKind, has_gate: bool) -> None:
    """The guard adds it too, but while that is down a pod without it is refused."""
    for role in kind.read(job).roles:
        gates = role.pod_spec.get("schedulingGates") or []
        if isinstance(gates, list) and (_GATE in gates) != has_gate:
            wanted = [*gates, dict(_GATE)] if has_gate else [one for one in gates if one != _GATE]
            with kind.template(job, role) as template:
                template["spec"]["schedulingGates"] = wanted
                if not wanted:
                    del template["spec"]["schedulingGates"]
