"""How the pods of a Volcano Job find each other, and end."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.check.analysis.launchers import MPI, launcher_of
from pulumi_batchml.check.rules.training_facts import (
    ROOTS_KEYS,
    Hosts,
    Ssh,
    TrainingFacts,
    role_named,
)
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.volcano_job.kind import plugin_flag

# The webhook adds svc to each of the others.
_WITH_SERVICE = {"svc", "pytorch", "tensorflow", "mpi", "ray"}
_KEYS = "ssh-key-file-path"


class _VolcanoJob(TrainingFacts):
    def gpus_that_share_memory(self, gang: Gang) -> int | None:
        is_threaded = gang.framework is not None and gang.framework.name == "tensorflow"
        return 2 if is_threaded else super().gpus_that_share_memory(gang)

    def needs_dns_policy(self, gang: Gang, role: Role) -> bool:
        return bool(role.pod_spec.get("dnsPolicy"))  # The webhook fills in the right one.

    def hosts(self, gang: Gang) -> Iterator[Hosts]:
        has_service = not _WITH_SERVICE.isdisjoint(gang.entry.at("spec", "plugins") or ())
        for role in gang.roles:
            own = role.pod_spec.get("subdomain")
            domain = (own or gang.name) if has_service else None
            prefix, cure = f"{gang.name}-{role.name}", "add svc: [] to spec.plugins"
            yield Hosts(role, prefix, (role.replicas,), domain, cure, domain != gang.name)

    def ssh(self, gang: Gang) -> Ssh | None:
        plugins = gang.entry.at("spec", "plugins") or {}
        if gang.framework and gang.framework.name == "mpi":
            launcher = role_named(gang, gang.framework.leader)
            worker = role_named(gang, gang.framework.followers)
        elif "ssh" in plugins and len(gang.active_roles) == 2:  # Of more, any may be the workers.
            launcher = next(filter(_runs_mpi, gang.active_roles), None)
            worker = next((role for role in gang.active_roles if not _runs_mpi(role)), None)
        else:
            return None
        if not (launcher and worker):
            return None
        folder = plugin_flag(plugins.get("ssh"), _KEYS, ROOTS_KEYS)
        setting = f"the argument --{_KEYS} of spec.plugins.ssh"
        return Ssh(launcher, worker, folder, setting, ("spec", "plugins", "ssh"))

    def ending_roles(self, gang: Gang) -> Sequence[Role]:
        """A policy ends the job with one task. Without any, all must end."""

        def completes(*holder: str | int) -> bool:
            policies = gang.entry.at(*holder, "policies") or ()
            return any(dig(policy, "action") == "CompleteJob" for policy in policies)

        if completes("spec") and len(gang.roles) > 1:
            return ()
        finisher = gang.framework and gang.framework.finisher
        ending = [r for r in gang.roles if completes(*r.path[:-1]) or r.name == finisher]
        return ending or gang.roles


def _runs_mpi(role: Role) -> bool:
    call = launcher_of(role)
    return call is not None and call.program in MPI


PROVIDES = (_VolcanoJob("batch.volcano.sh"),)
