"""How the pods of a JobSet find each other, and end."""

from collections.abc import Iterator, Sequence
from typing import Any

from pulumi_batchml.check.rules.training_facts import Hosts, TrainingFacts
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.jobset.read import JOBSET


class JobSetFacts(TrainingFacts):
    def has_all_peers(self, gang: Gang, role: Role) -> bool:
        """Several Jobs of several pods may each train by themselves."""
        return _jobs(gang, role) in (1, role.replicas)

    def hosts(self, gang: Gang) -> Iterator[Hosts]:
        for role in gang.active_roles:
            jobs, prefix = _jobs(gang, role), f"{gang.name}-{role.name}"
            counts = jobs, role.replicas // jobs
            if _setting(gang, role, "network", "enableDNSHostnames") is not False:
                domain = _setting(gang, role, "network", "subdomain") or gang.name
                yield Hosts(role, prefix, counts, domain)
            else:
                holder = f" in {role.entry.reference}" if role.entry else ""
                cure = f"set network.enableDNSHostnames to true{holder}"
                yield Hosts(role, prefix, counts, role.pod_spec.get("subdomain"), cure, True)

    def ending_roles(self, gang: Gang) -> Sequence[Role]:
        named = _setting(gang, gang.roles[0], "successPolicy", "targetReplicatedJobs")
        return [role for role in gang.roles if not isinstance(named, list) or role.name in named]


def _jobs(gang: Gang, role: Role) -> int:
    return int((role.entry or gang.entry).at(*role.path[:-3], "replicas") or 1)


def _setting(gang: Gang, role: Role, *path: str) -> Any:
    return (role.entry or gang.entry).at(*role.path[:-5], *path)


PROVIDES = (JobSetFacts(JOBSET),)
