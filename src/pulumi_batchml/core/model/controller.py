"""A controller as it is deployed, read back from its container."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.kube.unknown import Unknown, is_unknown, known

_TRUE = ("1", "t", "true")
_VARIABLE = re.compile(r"\$\((\w+)\)")


@dataclass(frozen=True, eq=False)
class Controller:
    """A known program, with its flags."""

    program: str
    entry: Entry
    path: KeyPath
    """Where its container is."""
    version: tuple[int, ...] | None
    words: Sequence[str]
    """Its command line."""
    env: Mapping[str, Any]

    def values(self, name: str) -> list[str]:
        """Each value that the flag is given, as Go reads flags. A bare flag is `true`."""
        plain = [word for word in self.words if not is_unknown(word)]
        found = []
        for word, following in zip(plain, [*plain[1:], "-"], strict=False):
            flag, equals, value = word.lstrip("-").partition("=")
            if word.startswith("-") and flag == name:
                found.append(value if equals else "true" if following[:1] == "-" else following)
        for word in () if found else self.words:
            known(word)  # It could be this flag.
        return [_VARIABLE.sub(lambda match: self._variable(match[1]), value) for value in found]

    def flag(self, name: str) -> str | None:
        return next(reversed(self.values(name)), None)

    def is_on(self, name: str) -> bool:
        return (self.flag(name) or "").lower() in _TRUE

    def gate(self, name: str, default: bool) -> bool:
        settings = self.values("feature-gates") or [str(self.env.get("FEATURE_GATES") or "")]
        gates = dict(pair.strip().partition("=")[::2] for pair in ",".join(settings).split(","))
        return gates[name].lower() in _TRUE if name in gates else default

    def watches(self, namespace: str | None) -> bool:
        flags = ("namespace", "namespaces", "watch-namespace")
        if namespace is None or any(map(is_unknown, [self.words, *self.words])):
            return True
        values = [value for flag in flags for value in self.values(flag)]
        watched = {name.strip("\"'") for name in ",".join(values).split(",")}
        return "" in watched or namespace in watched

    def _variable(self, name: str) -> str:
        return str(self.env.get(name, Unknown(f"the variable {name}", self.entry)))
