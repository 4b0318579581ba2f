"""A controller as it is deployed, read back from its container."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.kube.placement import selector_in, selects
from pulumi_batchml.core.kube.unknown import Unknown, attempt, is_unknown, known

_TRUE = ("1", "t", "true")
ONE_NAMESPACE = "namespace"
"""The flag that takes no list."""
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

    @property
    def scope(self) -> tuple[str, list[str]]:
        """The flag that lists the namespaces that it watches, and those. An empty name is all."""
        for flag in (ONE_NAMESPACE, "watch-namespace", "namespaces"):
            # Only the last of these adds up when it is repeated.
            if values := self.values(flag)[0 if flag == "namespaces" else -1 :]:
                return flag, [name.strip("\"'") for name in ",".join(values).split(",")]
        return flag, []

    def watches(self, namespace: str | None, declared: Entry | None = None) -> bool:
        """False only if it surely does not. `declared` is the Namespace, if that is in sight."""
        if namespace is None or any(map(is_unknown, [self.words, *self.words])):
            return True
        return attempt(self._watches, namespace, declared) is not False

    def _watches(self, namespace: str, declared: Entry | None) -> bool:
        _, names = self.scope
        if "" in names or namespace in names:
            return True
        if not (text := self.flag("namespace-selector")):
            return not names
        own = {"kubernetes.io/metadata.name": namespace}
        return declared is None or selects(selector_in(text), {**declared.labels, **own})

    def _variable(self, name: str) -> str:
        return str(self.env.get(name, Unknown(f"the variable {name}", self.entry)))
