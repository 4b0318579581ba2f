"""Reading what a container's command tells torchrun. What cannot be seen is never guessed."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig
from pulumi_batchml.core.model.gang import Gang, Role

UNSEEN = "\0"
"""Stands in text for a value that only the running pod knows."""

PROGRAM = re.compile(r"(?<![\w.-])(?:torchrun|torch\.distributed\.(?:run|launch))(?![\w./-])")
LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|0\.0\.0\.0)(:.*)?")

_SETTINGS = ("nnodes", "node_rank", "master_addr", "master_port", "rdzv_backend", "rdzv_endpoint")
_SWITCHES = {"standalone", "m", "module", "no_python", "run_path", "use_env", "virtual_local_rank"}
_ONLY_NAME_IT = {
    "echo",
    "printf",
    "which",
    "type",
    "command",
    "ls",
    "cat",
    "grep",
    "pgrep",
    "pkill",
}
_SEPARATORS = ";&|()\n"


@dataclass(frozen=True)
class Launch:
    """One role's torchrun."""

    role: Role
    container: int
    settings: Mapping[str, str]
    """From its flags, or else its PET_ variables."""
    has_all_flags: bool
    """False if one of its arguments cannot be seen, and may hold more."""
    has_all_variables: bool
    env: Mapping[str, str]

    @property
    def path(self) -> KeyPath:
        """From the role's template."""
        return ("spec", "containers", self.container)

    @property
    def nodes(self) -> tuple[int, int] | None:
        """The fewest and the most that it trains on, where they are given as numbers."""
        found = re.fullmatch(r"(\d{1,9})(?::(\d{1,9}))?", self.settings.get("nnodes", ""))
        return (int(found[1]), int(found[2] or found[1])) if found else None

    @property
    def is_alone(self) -> bool:
        """Whether its author has said that each pod trains by itself."""
        if "nnodes" in self.settings:
            return self.nodes == (1, 1)
        return "standalone" in self.settings

    @property
    def is_static(self) -> bool:
        return self.settings.get("rdzv_backend", "static") == "static"

    @property
    def missing(self) -> list[str]:
        """The settings without which it cannot meet the torchrun of another pod."""
        is_static = self.is_static
        needed = ["nnodes", *["node_rank"] * is_static]
        absent = [name for name in needed if name not in self.settings]
        address = self.settings.get("rdzv_endpoint") or is_static * self.settings.get(
            "master_addr", ""
        )
        if not address or LOOPBACK.fullmatch(address) or "standalone" in self.settings:
            absent.append("master_addr" if is_static else "rdzv_endpoint")
        return absent


def launches(gang: Gang) -> list[Launch]:
    return [launch for role in gang.roles if (launch := launch_of(role))]


def nodes_of(found: Iterable[Launch]) -> tuple[int, int] | None:
    """Those that they agree on."""
    stated = {launch.nodes for launch in found} - {None}
    return stated.pop() if len(stated) == 1 else None


def launch_of(role: Role) -> Launch | None:
    """None unless the role's pods are seen to run torchrun, and to run it once."""
    return launch_in(role, role.operator_env) if isinstance(role.operator_env, dict) else None


def launch_in(role: Role, operator_env: Mapping[str, str]) -> Launch | None:
    """Also for a role of a kind that has no ranks of its own."""
    for index, container in enumerate(_listed(dig(role.template, "spec", "containers"))):
        words = words_of(container)
        if not any("torch" in word and PROGRAM.search(word) for word in words):
            continue
        if len(calls := calls_in(container, operator_env, PROGRAM)) == 1:
            (_, *arguments), env = calls[0]
            flags, has_all_flags = flags_of(arguments, _SWITCHES, _SETTINGS)
            given = {name: env.get(f"PET_{name.upper()}") for name in _SETTINGS}
            # An unseen argument may outrank any variable.
            settings = {k: v if has_all_flags else UNSEEN for k, v in given.items() if v} | flags
            has_all_variables = UNSEEN not in env and container.get("envFrom") is None
            return Launch(role, index, settings, has_all_flags, has_all_variables, env)
    return None


def calls_in(
    container: Manifest, operator_env: Mapping[str, str], program: re.Pattern[str]
) -> list[tuple[list[str], dict[str, str]]]:
    """The words and variables of each call of a program, in a command or its shell's script."""
    env = environment(container) | dict(operator_env)
    return list(_calls([_expanded(word, env) for word in words_of(container)], env, program))


def words_of(container: Manifest) -> list[str]:
    if not isinstance(container, dict):
        return []
    words = (word for key in ("command", "args") for word in _listed(container.get(key)))
    return list(map(_text, words))


def _listed(value: object) -> list[Manifest]:
    return value if isinstance(value, list) else []


def _text(value: object) -> str:
    return str(value) if isinstance(value, str | int | float) else UNSEEN


def environment(container: Manifest) -> dict[str, str]:
    """It has the name UNSEEN if it may have more."""
    written = container.get("env")
    env = {} if isinstance(written, list | None) else {UNSEEN: ""}
    for item in _listed(written):
        item = item if isinstance(item, dict) else {}
        env[_text(item.get("name"))] = _expanded(_text(item.get("value")), env)
    return env


def _expanded(text: str, env: Mapping[str, str]) -> str:
    """As a kubelet does, but for length: values that quote each other can double without end."""
    return re.sub(r"\$\((\w+)\)", lambda name: _short(env.get(name[1], UNSEEN)), text)


def _short(value: str) -> str:
    return value if len(value) < 4096 else UNSEEN


def _calls(
    words: list[str], env: dict[str, str], program: re.Pattern[str]
) -> Iterator[tuple[list[str], dict[str, str]]]:
    shell = next((index for index, word in enumerate(words) if word.endswith("sh")), len(words))
    for index, word in enumerate(words):
        if name := re.match(r"(\w+)=", word):
            value = word[name.end() :]
            # Which of two assignments holds is for the shell's conditions to decide.
            env[name[1]] = value if env.get(name[1], value) == value else UNSEEN
        elif not re.search(r"\s", word) and program.fullmatch(word.rpartition("/")[2]):
            yield words[index:], dict(env)
            return
        elif index > shell and re.fullmatch(r"-[a-z]+", word) and "c" in word:
            script = next((w for w in words[index + 1 :] if not w.startswith("-")), "")
            for statement in _statements(script):
                if statement[0] in ("source", ".", "eval"):
                    env[UNSEEN] = ""
                elif statement[0] not in _ONLY_NAME_IT:
                    expanded = [w for one in statement for w in _words(one, env)]
                    yield from _calls(expanded, env, program)
            return


def _statements(script: str) -> list[list[str]]:
    script = re.sub(r"(?m)(^|[ \t])#.*", "", script).replace("\\\n", "")
    script = re.sub(r"\$\(\([^()]*\)\)|\$\([^()]*\)|`[^`]*`", UNSEEN, script)
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.commenters, lexer.whitespace_split = " \t\r", "", True
    try:
        parts = groupby(lexer, key=lambda word: bool(word) and not word.strip(_SEPARATORS))
        return [list(words) for is_separator, words in parts if not is_separator]
    except ValueError:  # An open quote, as a here-document may have.
        return []


def _words(word: str, env: Mapping[str, str]) -> list[str]:
    """What a shell makes of one word."""

    def value(found: re.Match[str]) -> str:
        return _short(env.get(found[1] or found[2] or UNSEEN) or UNSEEN)

    text = re.sub(r"\$(?:(\w+)|\{(\w+)(?::?[-=][^{}]*)?\}|\{[^{}]*\}|[@*])", value, word)
    return text.split() if word.startswith("$") else [text]


def flags_of(
    arguments: Iterable[str], switches: Collection[str], settings: Collection[str] = ()
) -> tuple[dict[str, str], bool]:
    """Those before the script's name, and whether that name was reached."""
    flags: dict[str, str] = {}
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            return flags, not word.startswith(UNSEEN)
        name, equals, value = word.lstrip("-").partition("=")
        name = name.replace("-", "_")
        if not (equals or name in switches):
            value = next(words, "")
        meant = [whole for whole in settings if whole.startswith(name)]  # As argparse allows.
        flags[meant[0] if len(meant) == 1 else name] = value
    return flags, False
