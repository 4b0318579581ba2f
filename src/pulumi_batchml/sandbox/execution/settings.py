"""What the user has allowed. Its file's existence starts the kubelet."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox.execution.folders import kubelet_folder


@dataclass(frozen=True)
class Settings:
    path: str
    """The PATH of every container."""
    folder: str
    """The working directory of a container whose own does not exist."""
    user_home: str
    bwrap: str
    ip: str
    nsenter: str
    unshare: str

    @staticmethod
    def file(home: SandboxHome) -> Path:
        return kubelet_folder(home) / "settings.json"

    @classmethod
    def read(cls, home: SandboxHome) -> "Settings":
        return cls(**json.loads(cls.file(home).read_text()))

    def write(self, home: SandboxHome) -> None:
        kubelet_folder(home).mkdir(exist_ok=True)
        partial = self.file(home).with_suffix(".partial")
        partial.write_text(json.dumps(asdict(self)))
        partial.replace(self.file(home))
