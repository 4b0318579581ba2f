"""Reading conditions, times and the state of a pod."""

from collections.abc import Iterator
from datetime import datetime

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.model import labels


def seconds(stamp: str | None) -> float:
    """Since 1970. 0 if there is no stamp."""
    return datetime.fromisoformat(stamp).timestamp() if stamp else 0


def created(obj: Manifest) -> float:
    return seconds(dig(obj, "metadata", "creationTimestamp"))


def duration_text(length: float) -> str:
    length = max(length, 0)
    if length < 120:
        return f"{length:.0f} s"
    return f"{length / 60:.0f} min" if length < 7200 else f"{length / 3600:.0f} h"


def condition(obj: Manifest | None, name: str) -> Manifest:
    """Empty if it has none of that type."""
    conditions = dig(obj, "status", "conditions") or ()
    return next((one for one in conditions if one.get("type") == name), {})


def is_true(obj: Manifest | None, name: str) -> bool:
    return condition(obj, name).get("status") == "True"


def is_false(obj: Manifest | None, name: str) -> bool:
    return condition(obj, name).get("status") == "False"


def reason_of(state: Manifest) -> str:
    return ": ".join(str(state[key]) for key in ("reason", "message") if state.get(key))


def phase(obj: Manifest) -> str:
    return str(dig(obj, "status", "phase") or "Pending")


def is_deleting(obj: Manifest) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def node_of(pod: Manifest) -> str | None:
    return dig(pod, "spec", "nodeName") or None


def pool_of(pod: Manifest) -> str | None:
    return dig(pod, "spec", "nodeSelector", labels.POOL) or None


def is_over(pod: Manifest) -> bool:
    return phase(pod) in ("Succeeded", "Failed")


def holds_room(pod: Manifest) -> bool:
    return bool(node_of(pod)) and not is_over(pod)


def gates(pod: Manifest) -> list[str]:
    return [gate["name"] for gate in dig(pod, "spec", "schedulingGates") or ()]


def is_at_gate(pod: Manifest) -> bool:
    return labels.QUOTA_GATE in gates(pod)


def scheduling_reason(pod: Manifest) -> str | None:
    """What its scheduler says of a pod that has no node."""
    return condition(pod, "PodScheduled").get("reason")


def containers(pod: Manifest) -> Iterator[Manifest]:
    for key in ("initContainerStatuses", "containerStatuses"):
        yield from dig(pod, "status", key) or ()
