"""A pod's volumes, as folders."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.quantity import UNIT, parse_quantity
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox.cache import digest
from pulumi_batchml.sandbox.execution import kernel
from pulumi_batchml.sandbox.execution.cluster import Cluster, MissingError
from pulumi_batchml.sandbox.execution.environment import contents, downward, expand
from pulumi_batchml.sandbox.execution.folders import kubelet_folder, volume_folder

SSH_KEYS = ".ssh"

_SHM = "/dev/shm"
_DEFAULT_SHM_BYTES = 64 * 2**20
_WRITTEN = ("configMap", "secret", "downwardAPI", "projected")
# The API server adds this one to every pod. Pods cannot reach that server, so it has no use.
_API_ACCESS = "kube-api-access-"

Files = dict[str, tuple[bytes, int]]
"""By path, the content and the mode."""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    read_only: bool = False


class Volumes:
    def __init__(self, home: SandboxHome, folder: Path, cluster: Cluster) -> None:
        self._home, self._folder, self._cluster = home, folder, cluster
        self._folders: dict[str, Path] = {}
        self._written: dict[str, Files] = {}
        self._in_memory: list[Path] = []

    def sync(self, pod: Manifest) -> None:
        """Makes them, and later brings their files up to date."""
        for volume in _used_volumes(pod):
            name = volume["name"]
            if name not in self._folders:
                self._folders[name] = self._make(volume, pod)
            try:
                if any(kind in volume for kind in _WRITTEN):
                    self._write(name, self._files(volume, pod))
            except MissingError as error:
                raise MissingError(
                    f'MountVolume.SetUp failed for volume "{name}" : {error}'
                ) from None

    def mounts(self, container: Manifest, pod: Manifest, env: Mapping[str, str]) -> list[Mount]:
        mounts = []
        for mount in container.get("volumeMounts") or ():
            if folder := self._folders.get(mount["name"]):
                part = mount.get("subPath") or expand(mount.get("subPathExpr", ""), env)
                source = (folder / part).resolve()
                if not source.is_relative_to(folder.resolve()):
                    raise MissingError(f'subPath "{part}" leaves the volume "{mount["name"]}"')
                if not source.exists():
                    source.mkdir(parents=True, exist_ok=True)
                read_only = mount.get("readOnly") or self._is_read_only(mount["name"], pod)
                mounts.append(Mount(source, str(Path("/", mount["mountPath"])), read_only))
        if not any(mount.target == _SHM for mount in mounts):
            size = self._node_memory(pod) if pod["spec"].get("hostIPC") else _DEFAULT_SHM_BYTES
            mounts.append(Mount(self._memory(self._folder / "shm", size), _SHM))
        return mounts

    def remove(self) -> None:
        while self._in_memory:
            kernel.unmount(self._in_memory.pop())

    def _is_read_only(self, name: str, pod: Manifest) -> bool:
        (volume,) = (one for one in pod["spec"]["volumes"] if one["name"] == name)
        sources = (source for source in volume.values() if isinstance(source, dict))
        return name in self._written or any(source.get("readOnly") for source in sources)

    def _make(self, volume: Manifest, pod: Manifest) -> Path:
        folder: Path = self._folder / "volumes" / volume["name"]
        if claim := dig(volume, "persistentVolumeClaim", "claimName"):
            return volume_folder(self._home, pod["metadata"]["namespace"], claim)
        if dig(volume, "emptyDir", "medium") == "Memory":
            return self._memory(folder, self._memory_size(volume, pod))
        if path := dig(volume, "hostPath", "path"):  # The fake machine's, never the user's.
            folder = kubelet_folder(self._home) / "nodes" / pod["spec"]["nodeName"]
            folder /= digest(path.encode())
        elif remote := volume.get("nfs") or volume.get("csi"):
            folder = kubelet_folder(self._home) / "remote" / digest(repr(remote).encode())
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _memory(self, folder: Path, size: int) -> Path:
        if folder not in self._in_memory:
            folder.mkdir(parents=True, exist_ok=True)
            kernel.mount_memory(folder, size)
            self._in_memory.append(folder)
        return folder

    def _memory_size(self, volume: Manifest, pod: Manifest) -> int:
        """The least of its own limit, the pod's and the node's memory."""
        limits = [dig(one, "resources", "limits", "memory") for one in pod["spec"]["containers"]]
        of_pod = sum(map(_bytes, limits)) if all(limits) else 0
        own = _bytes(dig(volume, "emptyDir", "sizeLimit"))
        return min(filter(None, (own, of_pod, self._node_memory(pod))), default=0)

    def _node_memory(self, pod: Manifest) -> int:
        return _bytes(dig(self._cluster.node_of(pod), "status", "allocatable", "memory"))

    def _files(self, volume: Manifest, pod: Manifest) -> Files:
        (kind,) = (kind for kind in _WRITTEN if kind in volume)
        sources = (volume[kind].get("sources") or ()) if kind == "projected" else [volume]
        # In a cluster root owns the keys. ssh refuses its user's own if others may read them.
        paths = (Path(m["mountPath"]) for m in _mounts(pod) if m["name"] == volume["name"])
        mask = 0o700 if any(SSH_KEYS in path.parts for path in paths) else 0o777
        return {
            item["path"]: (content, item.get("mode", volume[kind]["defaultMode"]) & mask)
            for source in sources
            for item, content in self._items(source, pod)
        }

    def _items(self, source: Manifest, pod: Manifest) -> Iterator[tuple[Manifest, bytes]]:
        for item in dig(source, "downwardAPI", "items") or ():
            yield item, downward(item, pod, self._cluster).encode()
        for key, kind in (("configMap", "ConfigMap"), ("secret", "Secret")):
            if ref := source.get(key):
                name, optional = ref.get("secretName") or ref.get("name", ""), ref.get("optional")
                data = contents(self._cluster.source(kind, name, pod, optional))
                for item in ref.get("items") or [{"key": one, "path": one} for one in data]:
                    if item["key"] in data:
                        yield item, data[item["key"]]
                    elif not optional:
                        raise MissingError(f'{kind.lower()} "{name}" has no key {item["key"]}')

    def _write(self, name: str, files: Files) -> None:
        folder, before = self._folders[name], self._written.get(name, {})
        for path in before.keys() - files.keys():
            (folder / path).unlink(missing_ok=True)
        for path, (content, mode) in files.items():
            if before.get(path) != (content, mode):
                (partial := self._folder / "partial").write_bytes(content)
                partial.chmod(mode)
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                partial.replace(folder / path)
        self._written[name] = files


def _mounts(pod: Manifest) -> list[Manifest]:
    everyone = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())]
    return [mount for one in everyone for mount in one.get("volumeMounts") or ()]


def _used_volumes(pod: Manifest) -> list[Manifest]:
    used = {mount["name"] for mount in _mounts(pod)}
    volumes = (one for one in pod["spec"].get("volumes") or () if one["name"] in used)
    return [one for one in volumes if not one["name"].startswith(_API_ACCESS)]


def _bytes(quantity: str | None) -> int:
    return parse_quantity(quantity or 0) // UNIT
