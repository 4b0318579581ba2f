"""Rules about launchers that start their ranks by ssh, in any kind of job that gives them a key."""

import re
from collections.abc import Iterator
from typing import Any

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault
from pulumi_batchml.check.rules.rule import INTEGRATIONS, rule
from pulumi_batchml.check.rules.runs import Run, runs_that
from pulumi_batchml.check.rules.subjects import gang_fault, template_fault
from pulumi_batchml.check.rules.training_facts import ROOTS_KEYS, Setting, Ssh, in_templates
from pulumi_batchml.core.jobs.torchrun import calls_in, words_of
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.mpi.release import MPI_RELEASE

_RELEASES = (MPI_RELEASE, "Trainer 2.3.0", INTEGRATIONS)
_BY_SSH = runs_that(lambda run: run.facts.ssh(run.gang) is not None)
_OWN_LOGIN = re.compile(r"\.ssh\b|id_rsa|Identity|sh_agent|bootstrap_exec|no_ssh\b", re.IGNORECASE)
_MAY_SERVE = re.compile(r"ssh|dropbear|\b(source|eval)\b|\.sh\b")
_ANY_PROGRAM = re.compile(r"(?!(?:(?:ba|da|z)?sh|exec|env|while|do|done)$)[^-].*")
_NO_SERVER = re.compile(
    r"(.*/)?(sleep|tail|true|cd|set|export|mkdir|pip3?|python[\d.]*|torchrun|mpirun|mpiexec"
    r"|horovodrun|deepspeed|accelerate)"
)


@rule("mpi-ssh-key-usable", WARNING, _BY_SSH, *_RELEASES)
def key_usable(run: Run, _: Snapshot) -> Iterator[Fault]:
    """ssh looks for the job's key in its user's home. Root owns the mounted key, and so refuses it
    if a group may read it, as under any fsGroup. Trainer 2.3 gives it mode 0640, which suits only
    another user, with an fsGroup. A pod whose command names a key is not judged.

    Fix: mount the key in the user's home, and set fsGroup only for a user other than root.
    """
    gang = run.gang
    if not ((ssh := run.facts.ssh(gang)) and ssh.folder):
        return
    found = _away_from_home(gang, ssh, ssh.launcher) or _wrong_mode(gang, ssh)
    if not found and (found := _away_from_home(gang, ssh, ssh.workers)):
        found = None if _has_own_login(ssh.workers) else found
    if found and not _has_own_login(ssh.launcher):
        yield found


def _has_own_login(role: Role) -> bool:
    containers = role.pod_spec["containers"]
    told = [(words_of(one), one.get("env"), one.get("lifecycle")) for one in containers]
    return bool(_OWN_LOGIN.search(repr(told)))


def _context(role: Role, key: str) -> Any:
    pod = role.pod_spec
    own = dig(pod["containers"][0].get("securityContext"), key)
    return known(dig(pod.get("securityContext"), key) if own is None else own)


def _is_root(role: Role) -> bool | None:
    """None where its image decides."""
    if (user := _context(role, "runAsUser")) is None:
        return False if _context(role, "runAsNonRoot") else None
    return bool(user == 0)


def _away_from_home(gang: Gang, ssh: Ssh, role: Role) -> Fault | None:
    is_root = _is_root(role)
    if is_root is None or is_root == ssh.is_roots:
        return None
    user = "root" if is_root else "a user other than root"
    problem = (
        f"runs its {role.name} pods as {user}, but mounts the ssh key at {ssh.folder}, "
        "outside that user's home, so the launcher cannot log in"
    )
    home = ROOTS_KEYS if is_root else "the folder .ssh in that user's home"
    fix = f"set {ssh.setting} to {home}"
    users = [one for one in (ssh.launcher, ssh.workers) if _is_root(one) is is_root]
    if (is_root and ssh.is_for_group) or role is ssh.workers:
        fix = f"set runAsUser to the owner of {ssh.folder} {in_templates(gang, users)}"
    return template_fault(gang, role, problem, fix, ssh.path)


def _wrong_mode(gang: Gang, ssh: Ssh) -> Fault | None:
    role, is_root = ssh.launcher, _is_root(ssh.launcher)
    group, path = _context(role, "fsGroup"), (*role.path, "spec", "securityContext", "fsGroup")
    where = in_templates(gang, [role])
    if ssh.is_roots and (ssh.is_for_group or group is not None):
        cause = "its operator" if ssh.is_for_group else f"fsGroup {group}"
        problem = (
            f"mounts root's ssh key in its {role.name} pod, where {cause} lets a group read it, "
            f"so ssh refuses it{'' if is_root else ' if the image runs as root'}"
        )
        if not ssh.is_for_group:
            return template_fault(gang, role, problem, f"remove fsGroup {where}", path)
        fix = (
            "set runAsUser and fsGroup to a user of the image other than root, and "
            f"{ssh.setting} to the folder .ssh in that user's home"
        )
        return template_fault(gang, role, problem, fix, ssh.path)
    more = _context(role, "supplementalGroups")
    groups = [_context(role, "runAsGroup"), *(more if isinstance(more, list) else ())]
    if ssh.is_for_group and is_root is False and group is None and 0 not in groups:
        problem = (
            f"sets no fsGroup for its {role.name} pod, whose user then cannot read the ssh key "
            "under Trainer 2.3 or later"
        )
        roles = [one for one in (role, ssh.workers) if _context(one, "fsGroup") is None]
        user = _context(role, "runAsUser") or 1000
        fix = f"set securityContext.fsGroup to {user} {in_templates(gang, roles)}"
        return template_fault(gang, role, problem, fix, path)
    return None


@rule("mpi-workers-run-sshd", WARNING, _BY_SSH, *_RELEASES)
def workers_run_sshd(run: Run, _: Snapshot) -> Iterator[Fault]:
    """A launcher starts its ranks by ssh, so each worker must run sshd. A command replaces the one
    that the image or the operator would run, and a TrainJob's reaches every job that is labelled as
    the trainer. A script or an unknown program is taken to start sshd.

    Fix: run sshd in the workers, and give the training command only to the launcher.
    """
    gang = run.gang
    if not (ssh := run.facts.ssh(gang)) or _has_own_login(ssh.launcher):
        return
    role = ssh.workers
    program, imposed = _in_place_of_server(role), run.facts.imposed_command(gang, role)
    if imposed and (program or _loses_server(gang, role, imposed)):
        problem = (
            f"gives {imposed.name} to its {role.name} pods too, which then run no sshd for the "
            "launcher to reach"
        )
        yield gang_fault(gang, problem, imposed.value, imposed.path)
    elif program:
        problem = f"runs {program} and no sshd in its {role.name} pods, so ssh cannot reach them"
        config = ", with an sshd_config that their user may use" * (_is_root(role) is False)
        fix = f"run /usr/sbin/sshd -De in its place {in_templates(gang, [role])}{config}"
        yield template_fault(gang, role, problem, fix, (*role.path, "spec", "containers", 0))


def _loses_server(gang: Gang, role: Role, imposed: Setting) -> bool:
    """Arguments alone break it too, since sshd takes only options."""
    main, *others = (role.entry or gang.entry).at(*role.path, "spec", "containers")
    is_server = not others and "sshd" in " ".join(words_of(main))
    return is_server and not _MAY_SERVE.search(repr(known(gang.entry.at(*imposed.path))))


def _in_place_of_server(role: Role) -> str | None:
    """Its last program, if all that the pod runs is in sight and serves no ssh."""
    main, *others = role.pod_spec["containers"]
    has_sidecar = any(one.get("restartPolicy") for one in role.pod_spec.get("initContainers") or ())
    if others or has_sidecar or not main.get("command") or dig(main, "lifecycle", "postStart"):
        return None
    if _MAY_SERVE.search(" ".join(words_of(main))):
        return None
    programs = [words[0] for words, _ in calls_in(main, {}, _ANY_PROGRAM)]
    return programs[-1] if programs and all(map(_NO_SERVER.fullmatch, programs)) else None
