"""How the pods of Kubernetes' own kinds find each other, and end."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.check.rules.training_facts import Hosts, TrainingFacts
from pulumi_batchml.core.model.gang import Gang, Role

_SERVICE = "and give the pods a headless Service of that name"


class _Job(TrainingFacts):
    may_be_sweep = True

    def hosts(self, gang: Gang) -> Iterator[Hosts]:
        if gang.entry.at("spec", "completionMode") == "Indexed":
            role = gang.roles[0]
            domain, cure = role.pod_spec.get("subdomain"), f"set subdomain, {_SERVICE}"
            yield Hosts(role, gang.name, (role.replicas,), domain or None, cure, needs_service=True)

    def ending_roles(self, gang: Gang) -> Sequence[Role]:
        return gang.roles


class _Replicas(TrainingFacts):
    def hosts(self, gang: Gang) -> Iterator[Hosts]:
        if gang.kind == "StatefulSet" and gang.entry.at("spec", "ordinals") is None:
            role = gang.roles[0]
            domain, cure = gang.entry.at("spec", "serviceName"), f"set serviceName, {_SERVICE}"
            yield Hosts(role, gang.name, (role.replicas,), domain or None, cure, needs_service=True)


PROVIDES = (_Job("batch"), _Replicas("apps"))
