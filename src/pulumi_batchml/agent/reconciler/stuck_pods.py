"""Why a gang's pods have not started, in the words of their kubelets."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.agent.gate.model import Pod
from pulumi_batchml.agent.reconciler.client import Client, RequestError
from pulumi_batchml.agent.reconciler.refusals import LONGEST_QUOTE, last_seen
from pulumi_batchml.core.kube.objects import Manifest, dig

_MOST_ASKED = 8
_FAULT, _RUNS, _SAYS_NOTHING = range(3)
"""The most telling is the lowest."""
_USUAL = ("ContainerCreating", "PodInitializing")


def quote_of(pods: Sequence[Pod], client: Client) -> str:
    """A fault goes before an init container that runs, which often just waits for another pod."""
    alike: dict[str, Pod] = {}
    for pod in sorted(pods, key=lambda pod: pod.name):
        alike.setdefault(pod.name.rpartition("-")[0], pod)
    try:
        asked = list(alike.values())[:_MOST_ASKED]
        said = [(*one, pod.name) for pod in asked for one in _troubles(pod, client)]
    except RequestError:
        return ""  # It is ended all the same.
    _, words, name = min(said, default=(0, "", ""), key=lambda one: one[0])
    return f"Pod {name}: {words[:LONGEST_QUOTE]}" if words else ""


def _troubles(pod: Pod, client: Client) -> list[tuple[int, str]]:
    root = f"/api/v1/namespaces/{pod.namespace}"
    troubles = [
        trouble
        for found in client.list(f"{root}/pods", fieldSelector=f"metadata.name={pod.name}")
        for key, what in (
            ("initContainerStatuses", "init container"),
            ("containerStatuses", "container"),
        )
        for container in dig(found, "status", key) or ()
        for trouble in _of_container(container, f"{what} {container['name']}")
    ]
    if any(rank < _SAYS_NOTHING for rank, _ in troubles):
        return troubles
    # A volume that cannot be mounted shows nowhere else.
    selector = f"involvedObject.uid={pod.uid},type=Warning,reason!=FailedScheduling"
    events = list(client.list(f"{root}/events", fieldSelector=selector))
    return [(_FAULT, _words(max(events, key=last_seen)))] if events else troubles


def _of_container(container: Manifest, name: str) -> Iterator[tuple[int, str]]:
    waiting, ended = (dig(container, "state", key) for key in ("waiting", "terminated"))
    if waiting:
        yield (
            _SAYS_NOTHING if waiting.get("reason") in _USUAL else _FAULT,
            f"{name}: {_words(waiting)}",
        )
    elif ended and ended.get("exitCode"):
        yield _FAULT, f"{name} ended with exit code {ended['exitCode']}"
    elif not (ended or container.get("ready")):
        yield _RUNS, f"{name} {'has not ended' if name.startswith('init') else 'is not ready'}"


def _words(said: Manifest) -> str:
    return ": ".join(said[key] for key in ("reason", "message") if said.get(key))
