"""Making the torchruns of a Volcano Job find each other, and start in the number that they need."""

import shlex
from collections.abc import Iterator

from pulumi_batchml.core.jobs.ranks import give_ranks, has_our_ranks, needs_ranks
from pulumi_batchml.core.jobs.torchrun import PROGRAM, Launch, launches, nodes_of, words_of
from pulumi_batchml.core.kube.objects import Manifest, branch, dig
from pulumi_batchml.core.model.gang import Gang

# The pytorch plugin sets these after a container's own variables, so only a command can quote them.
_FROM_PLUGIN = {
    "nnodes": "WORLD_SIZE",
    "node_rank": "RANK",
    "master_addr": "MASTER_ADDR",
    "master_port": "MASTER_PORT",
}


def join_torchruns(job: Manifest, gang: Gang) -> Iterator[str]:
    """Other shapes than one task, or a task of one pod and another, are left for a rule to name."""
    found = [one for one in launches(gang) if one.role.replicas]
    containers = [dig(job, *one.role.path, *one.path) for one in found]
    is_lost = sum(one.role.replicas for one in found) > 1 and all(map(needs_ranks, found))
    was_joined = any(map(has_our_ranks, containers))
    if len(found) == 1 and (was_joined or is_lost):
        role = found[0].role
        branch(job, "spec", "plugins").setdefault("svc", [])
        host = f"{{job}}-{role.name}-0.{{job}}"
        give_ranks(
            containers[0], role.replicas, "volcano.sh/job-name", "volcano.sh/task-index", host
        )
        if not was_joined:
            yield f"the pods of {role.name} were given ranks and the address of the first"
    elif len(found) == 2 and is_lost and (added := _plugin_for(gang, found)) is not None:
        if added:
            branch(job, "spec", "plugins")["pytorch"] = added
        for launch, container in zip(found, containers, strict=True):
            absent = (name for name in _FROM_PLUGIN if name not in launch.settings)
            _add_flags(container, [f"--{name}=$({_FROM_PLUGIN[name]})" for name in absent])
        yield "torchrun was given the ranks and the address that the pytorch plugin sets"


def follow_nnodes(job: Manifest, gang: Gang) -> None:
    nodes = nodes_of(launches(gang))
    if nodes is None or not gang.minimum < nodes[0] <= gang.replicas:
        return
    job["spec"]["minAvailable"] = nodes[0]
    if nodes[0] == gang.replicas:
        for task, role in zip(job["spec"]["tasks"], gang.roles, strict=True):
            if task.get("minAvailable") is not None:
                task["minAvailable"] = role.replicas


def _plugin_for(gang: Gang, found: list[Launch]) -> list[str] | None:
    """The arguments with which to add it; none if it is there. None if it cannot serve."""
    master, worker = sorted((one.role for one in found), key=lambda role: role.replicas)
    if master.replicas != 1:
        return None
    if gang.framework is None:
        return [f"--master={master.name}", f"--worker={worker.name}"]
    return [] if gang.framework.name == "pytorch" else None


def _add_flags(container: Manifest, flags: list[str]) -> None:
    if len(PROGRAM.findall(" ".join(words_of(container)))) != 1:
        return
    for words in (container.get("command") or [], container.get("args") or []):
        for index, word in enumerate(map(str, words)):
            if not (found := PROGRAM.search(word)):
                continue
            if shlex.quote(word) == word:
                words[index + 1 : index + 1] = flags
            elif word[found.end() :][:1].isspace():  # In a shell's script, and not in quotes.
                words[index] = " ".join([word[: found.end()], *flags]) + word[found.end() :]
            return
