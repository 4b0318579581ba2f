"""The counts and addresses in the commands of launchers other than torchrun."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pulumi_batchml.core.jobs.torchrun import calls_in, flags_of, words_of
from pulumi_batchml.core.model.gang import Role

MPI = ("mpirun", "mpiexec", "horovodrun")
_SERVERS = ("sglang.launch_server", "vllm")
_PROGRAMS = (*MPI, *_SERVERS, "accelerate", "deepspeed")
_PROGRAM = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, _PROGRAMS))})(?![\w./-])")

MPI_RANKS = ("np", "n", "c", "num_proc")
MPI_RANKS_PER_HOST = ("N", "npernode", "ppn", "perhost")
_MPI_TWO_VALUES = {"mca", "gmca", "omca", "pmixmca", "prtemca", "genv", "env"}
_MPI_ONE_VALUE = {
    *MPI_RANKS, *MPI_RANKS_PER_HOST, "x", "H", "host", "hosts", "hostfile", "machinefile", "f",
    "bind_to", "map_by", "rank_by", "wdir", "prefix", "output", "timeout",
}  # fmt: skip
_SWITCHES = {
    "multi_gpu", "cpu", "tpu", "same_network", "debug", "quiet", "q", "m", "module", "no_python",
    "use_deepspeed", "use_fsdp", "use_megatron_lm", "enable_cpu_affinity", "no_ssh",
    "no_ssh_check", "no_local_rank", "force_multi", "bind_cores_to_rank", "save_pid",
    "elastic_training",
}  # fmt: skip


@dataclass(frozen=True)
class Call:
    """One role's launcher."""

    role: Role
    container: int
    program: str
    flags: Mapping[str, str]
    """Its own, without dashes. It may have more."""
    arguments: Sequence[str]
    """With those of the program that it starts."""

    def count(self, *names: str) -> tuple[str, int] | None:
        """The first of those flags that it has as a number, as users spell it."""
        for name in names:
            if re.fullmatch(r"\d{1,9}", value := self.flags.get(name, "")):
                is_short = self.program in MPI and "_" not in name
                return f"{'-' if is_short else '--'}{name}", int(value)
        return None


def launcher_of(role: Role) -> Call | None:
    """None unless its pods are seen to run one, once."""
    for index, container in enumerate(role.pod_spec["containers"]):
        if not _PROGRAM.search(" ".join(words_of(container))):
            continue
        calls = calls_in(container, role.operator_env or {}, _PROGRAM)
        if len(found := list(_read(role, index, [words for words, _ in calls]))) == 1:
            return found[0]
    return None


def _read(role: Role, index: int, commands: Sequence[list[str]]) -> Iterator[Call]:
    for first, *arguments in commands:
        program = first.rpartition("/")[2]
        if program in MPI:
            yield Call(role, index, program, _mpi_flags(arguments), arguments)
        elif program == "deepspeed" and arguments[:1] and arguments[0].startswith("-"):
            yield Call(role, index, program, flags_of(arguments, _SWITCHES)[0], arguments)
        elif program in _SERVERS:  # They have many switches, and start no other program.
            if nodes := re.search(r"--nnodes[= ](\S+)", " ".join(arguments)):
                yield Call(role, index, program, {"nnodes": nodes[1]}, arguments)
        elif arguments[:1] == ["launch"]:
            yield Call(role, index, program, flags_of(arguments[1:], _SWITCHES)[0], arguments)


def _mpi_flags(arguments: Sequence[str]) -> dict[str, str]:
    """Up to the program, or to the value of an option that is not known here."""
    flags, words = {}, iter(arguments)
    for word in words:
        if not word.startswith("-"):
            break
        name, equals, value = word.lstrip("-").partition("=")
        name = name.replace("-", "_")
        if name in _MPI_TWO_VALUES and "=" not in next(words, ""):
            next(words, "")
        flags[name] = next(words, "") if name in _MPI_ONE_VALUE and not equals else value
    return flags
