"""Events, in one shape whichever API wrote them."""

from dataclasses import dataclass

from pulumi_batchml.commands.why.reader import Reader
from pulumi_batchml.commands.why.status import created, duration_text, seconds
from pulumi_batchml.core.kube.objects import Manifest, dig


@dataclass(frozen=True)
class Event:
    """What a controller said of an object."""

    kind: str
    name: str
    uid: str
    source: str
    is_warning: bool
    reason: str
    message: str
    first: float
    last: float

    def quoted(self, now: float, message: str | None = None) -> str:
        said = f"{self.reason}: {message or self.message}"
        return f"{self.kind}/{self.name}, {duration_text(now - self.last)} ago: {said}"


def read_events(reader: Reader, namespace: str, reason: str | None = None) -> list[Event] | None:
    """The oldest first. None if the user may not see them."""
    found = reader.all(("v1", "Event"), namespace, f"reason={reason}" if reason else "")
    return None if found is None else sorted(map(_event, found), key=lambda event: event.last)


def _event(raw: Manifest) -> Event:
    about = raw.get("involvedObject") or {}
    first = seconds(raw.get("firstTimestamp") or raw.get("eventTime")) or created(raw)
    return Event(
        kind=about.get("kind") or "",
        name=about.get("name") or "",
        uid=about.get("uid") or "",
        source=dig(raw, "source", "component") or raw.get("reportingComponent") or "",
        is_warning=raw.get("type") == "Warning",
        reason=raw.get("reason") or "",
        message=raw.get("message") or "",
        first=first,
        last=seconds(dig(raw, "series", "lastObservedTime") or raw.get("lastTimestamp")) or first,
    )
