"""The ConfigMap in which the gate's notes outlast a replica."""

import base64
import zlib
from http import HTTPStatus

from pulumi_batchml.agent.gate.model import Key, Note
from pulumi_batchml.agent.gate.stored import notes_in, notes_text
from pulumi_batchml.agent.reconciler.cache import Source
from pulumi_batchml.agent.reconciler.client import Client, RefusedError
from pulumi_batchml.core.kube.objects import Manifest, dig, manifest
from pulumi_batchml.core.model import labels

NOTES = Source(
    "v1",
    "ConfigMap",
    "configmaps",
    {"fieldSelector": f"metadata.name={labels.GATE_NOTES}"},
    labels.SYSTEM_NAMESPACE,
)

_PATH = f"{NOTES.path}/{labels.GATE_NOTES}"
_PLAIN, _PACKED = "notes", "notes.zlib"
_MOST_PLAIN = 500_000  # A ConfigMap holds 1 MiB.


def read_notes(config_map: Manifest) -> dict[Key, Note]:
    try:
        if packed := dig(config_map, "binaryData", _PACKED):
            return notes_in(zlib.decompress(base64.b64decode(packed)).decode())
    except (ValueError, zlib.error):
        return {}
    return notes_in(dig(config_map, "data", _PLAIN))


class Notes:
    """Claiming them changes their version, so that an earlier leader can store no more."""

    def __init__(self, client: Client, leader: str) -> None:
        self._client = client
        claim = {"data": {"leader": leader}}
        try:
            stored = client.request("PATCH", _PATH, claim)
        except RefusedError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            empty = manifest("v1", "ConfigMap", labels.GATE_NOTES)
            stored = client.request("POST", NOTES.path, empty | claim)
        self.current = read_notes(stored)
        self._version = stored["metadata"]["resourceVersion"]

    def store(self, notes: dict[Key, Note]) -> None:
        """If this raises, they must be claimed again."""
        if notes == self.current:
            return
        text = notes_text(notes)
        is_plain = len(text) <= _MOST_PLAIN
        packed = None if is_plain else base64.b64encode(zlib.compress(text.encode())).decode()
        patch = {
            "metadata": {"resourceVersion": self._version},
            "data": {_PLAIN: text if is_plain else None},
            "binaryData": {_PACKED: packed},
        }
        self._version = self._client.request("PATCH", _PATH, patch)["metadata"]["resourceVersion"]
        self.current = notes
