"""What the restricted Pod Security Standard demands beyond the baseline."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pulumi_batchml.check.analysis.made_pods import Pod
from pulumi_batchml.core.jobs.products import mappings, texts
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, dig
from pulumi_batchml.core.kube.pod_security import BASELINE_CAPABILITIES, ENFORCE_LABEL
from pulumi_batchml.core.kube.unknown import known

CONTEXT = "securityContext"
_LATEST = 999
# hostPath is the baseline's to refuse.
_VOLUME_KEYS = {
    "name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image",
    "persistentVolumeClaim", "projected", "secret", "hostPath",
}  # fmt: skip
_SECCOMP = ("seccompProfile", "type")


class Demand(NamedTuple):
    """A field of a security context, and the value that it needs."""

    at: KeyPath
    """The container, or nothing for the pod."""
    field: KeyPath
    value: str


def enforced_minor(namespace: Entry) -> int:
    """The release of Kubernetes whose standard the namespace is held to."""
    pinned = re.fullmatch(r"v1\.(\d{1,3})", str(namespace.labels.get(f"{ENFORCE_LABEL}-version")))
    return int(pinned[1]) if pinned else _LATEST


def may_be_root(pod: Pod, minor: int) -> bool:
    """In a user namespace, on Kubernetes 1.35 and later."""
    return minor >= 35 and pod.spec.get("hostUsers") is False


def demands(pod: Pod, minor: int) -> Iterator[Demand]:
    places = [at for at, _ in pod.containers]

    def value(at: KeyPath, *field: str) -> Any:
        return known(dig(pod.spec, *at, CONTEXT, *field))

    def unset(*field: str) -> list[KeyPath]:
        """Where to set one that containers inherit: in the pod, unless only added ones lack it."""
        lacking = [at for at in places if value(at, *field) is None is value((), *field)]
        return lacking if all(map(pod.added, lacking)) else [()]

    roots = [at for at in [(), *places] if value(at, "runAsNonRoot") is False]
    roots += unset("runAsNonRoot")
    yield from (Demand(at, ("runAsNonRoot",), "true") for at in roots)
    for at in [(), *places] if minor >= 23 else ():
        if value(at, "runAsUser") == 0:
            yield Demand(at, ("runAsUser",), "1000")
    if minor >= 25 and dig(pod.spec, "os", "name") == "windows":
        return
    if minor >= 19:
        yield from (Demand(at, _SECCOMP, "RuntimeDefault") for at in unset(*_SECCOMP))
    for at in places:
        if minor >= 8 and value(at, "allowPrivilegeEscalation") is not False:
            yield Demand(at, ("allowPrivilegeEscalation",), "false")
        added, dropped = (texts(value(at, "capabilities", key)) for key in ("add", "drop"))
        if minor >= 22 and "ALL" not in dropped:
            yield Demand(at, ("capabilities", "drop"), "[ALL]")
        if minor >= 22 and added & set(BASELINE_CAPABILITIES) - {"NET_BIND_SERVICE"}:
            yield Demand(at, ("capabilities", "add"), "[]")


def refused_volumes(pod: Pod) -> Iterator[tuple[str, str]]:
    """Each one's name and type."""
    for volume in mappings(pod.spec.get("volumes")):
        for key in volume.keys() - _VOLUME_KEYS:
            if volume[key] is not None:
                yield str(volume.get("name")), str(key)
