"""The containers that have ended by themselves. Their pods may go before anyone looks."""

from dataclasses import dataclass

from pulumi_batchml.core.kube.objects import Manifest, dig, name_of


@dataclass(frozen=True)
class Exit:
    """One container's."""

    pod: str
    uid: str
    owner: str | None
    """The uid of its pod's."""
    code: int

    def __str__(self) -> str:
        return f"pod {self.pod} exited with code {self.code}"


class Exits:
    """In the order in which they were seen."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str, int], Exit] = {}

    def all(self) -> list[Exit]:
        return list(self._seen.copy().values())

    def record(self, pod: Manifest) -> None:
        metadata, status = pod["metadata"], pod["status"]
        if "deletionTimestamp" in metadata:
            return
        owner = dig(metadata, "ownerReferences", 0, "uid")
        for key in ("initContainerStatuses", "containerStatuses"):
            for one in status.get(key) or ():
                end = dig(one, "state", "terminated") or dig(one, "lastState", "terminated")
                if end and (end["exitCode"] or key == "containerStatuses"):
                    attempt = one["restartCount"] - ("running" in one["state"])
                    found = Exit(name_of(pod), metadata["uid"], owner, end["exitCode"])
                    self._seen.setdefault((metadata["uid"], one["name"], attempt), found)
