"""What a team is told of the platform, so that it needs no stack file."""

import json
from dataclasses import asdict, dataclass, field, fields

from pulumi_batchml.errors import InputError
from pulumi_batchml.kube.objects import Manifest

CONFIG_MAP = "batchml-platform"
DATA_KEY = "platform.json"
FORMAT = 1


@dataclass(frozen=True)
class Description:
    """Holds no secrets, and nothing of other teams."""

    team: str
    scheduler: str
    operators: list[str]
    objects: list[Manifest]
    """The team's namespace and queues, their pools, and the priority classes."""
    service_account: str | None = None
    """The one with the team's IAM role, if it has one."""
    mounts: dict[str, str] = field(default_factory=dict)
    """Where each job gets these volume claims."""
    role_mounts: dict[str, str] = field(default_factory=dict)
    """The same for claims that only pods with the team's role can mount."""

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1)

    @classmethod
    def from_json(cls, text: str) -> "Description":
        try:
            data = json.loads(text)
            if data["format"] > FORMAT:
                raise InputError(
                    f"the platform's description has format {data['format']}, and this version "
                    f"reads up to {FORMAT}\n  fix: upgrade pulumi-batchml"
                )
            return cls(**{key.name: data[key.name] for key in fields(cls) if key.name in data})
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"the ConfigMap {CONFIG_MAP} is damaged\n  fix: restore it with pulumi up --refresh"
            ) from None
