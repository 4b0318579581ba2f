"""What the rules on training ask about a job's kind. Its `training` part may answer."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations import registry

ROOTS_KEYS = "/root/.ssh"


@dataclass(frozen=True)
class Hosts:
    """The host names of a role's pods: the prefix, and a number below each count."""

    role: Role
    prefix: str
    counts: tuple[int, ...]
    domain: str | None
    """What follows the name in DNS. Empty if the name is enough; None if DNS does not have it."""
    cure: str = ""
    """How to get them a domain."""
    needs_service: bool = False
    """Whether it is for users to make the domain's Service."""

    @property
    def first(self) -> str:
        return self.whole(self.prefix + "-0" * len(self.counts))

    def whole(self, name: str) -> str:
        return f"{name}.{self.domain}" if self.domain else name

    def has(self, name: str) -> bool:
        found = re.fullmatch(re.escape(self.prefix) + r"-(\d{1,9})" * len(self.counts), name)
        return bool(found and all(map(int.__lt__, map(int, found.groups()), self.counts)))


@dataclass(frozen=True)
class Setting:
    """A value that a job gives its operator to pass on."""

    name: str
    value: Any
    path: KeyPath = ()


@dataclass(frozen=True)
class Ssh:
    """A launcher that logs in to its workers with a key that its operator mounts."""

    launcher: Role
    workers: Role
    folder: str | None
    """Where the key is. None if that, or the pods' user, is not known."""
    setting: str
    path: KeyPath
    """Of that setting, in the object that holds the templates."""
    is_for_group: bool = False
    """Whether the key has mode 0640. Otherwise it has 0600 in root's home, and 0644 elsewhere."""

    @property
    def is_roots(self) -> bool:
        return str(self.folder).rstrip("/") == ROOTS_KEYS


class TrainingFacts:
    """What its operator does, and leaves undone, for pods that work together."""

    may_be_sweep = False
    """Whether users also write it for pods that each train by themselves."""

    def __init__(self, owner: str) -> None:
        self.owner = owner
        """Its operator, or else its API group."""

    def has_all_peers(self, gang: Gang, role: Role) -> bool:
        """Whether the ranks that the role's pods wait for can only be the job's other pods."""
        return role.operator_env is not None

    def gpus_that_share_memory(self, gang: Gang) -> int | None:
        """From how many GPUs a pod needs a volume at /dev/shm. 0: its command must tell. None:
        never."""
        return 1 if gang.replicas > 1 and not gang.is_loose else 0

    def needs_dns_policy(self, gang: Gang, role: Role) -> bool:
        """Whether the pods look each other up, under the dnsPolicy that they are written with."""
        return True

    def hosts(self, gang: Gang) -> Iterable[Hosts]:
        """Nothing where they are not known."""
        return ()

    def address(self, gang: Gang) -> Setting | None:
        """Where its operator tells the ranks to meet, if a job can get that wrong."""
        return None

    def processes(self, gang: Gang, role: Role) -> Setting | None:
        """The number for each pod that its operator gives the launcher."""
        return None

    def announced_gpus(self, gang: Gang, role: Role) -> Setting | None:
        """How many its framework is told that each pod has."""
        return None

    def ssh(self, gang: Gang) -> Ssh | None:
        """None unless it has a launcher, and workers for it to reach."""
        return None

    def imposed_command(self, gang: Gang, role: Role) -> Setting | None:
        """The job's setting that overwrites the workers' own command. Its value is the fix."""
        return None

    def ending_roles(self, gang: Gang) -> Sequence[Role]:
        """Those whose pods must end, with every container, for the job to succeed."""
        return ()

    def scaling_metrics(self, gang: Gang) -> Setting | None:
        """Those of the HorizontalPodAutoscaler that its operator makes."""
        return None


def training_facts(gang: Gang) -> TrainingFacts:
    return _of_owner(gang.operator or gang.entry.kind[0])


@functools.cache
def _of_owner(owner: str) -> TrainingFacts:
    provided = registry.provided("training", TrainingFacts)
    return next((one for one in provided if one.owner == owner), TrainingFacts(owner))


def role_named(gang: Gang, name: str | None) -> Role | None:
    return next((role for role in gang.roles if role.name == name and role.has_pods), None)


def in_templates(gang: Gang, roles: Sequence[Role]) -> str:
    """Where a fix goes, with the object that holds the templates if the job does not."""
    holder = next((role.entry for role in roles if role.entry not in (None, gang.entry)), None)
    names = " and ".join(role.name for role in roles[:5])
    return f"in the {names} pods" + (f" of {holder.reference}" if holder else "")
