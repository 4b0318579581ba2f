"""What a kubeconfig says of its cluster."""

import os
from pathlib import Path

import yaml

from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.errors import InputError


def server_in(kubeconfig: str | None, context: str | None) -> str:
    """`kubeconfig` is a path or the text itself; unset, it is kubectl's. Nobody is logged in."""
    try:
        if kubeconfig and ("\n" in kubeconfig or kubeconfig.startswith("{")):
            files = [yaml.safe_load(kubeconfig)]
        else:
            listed = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
            paths = (Path(path).expanduser() for path in listed.split(os.pathsep))
            files = [yaml.safe_load(path.read_bytes()) for path in paths if path.is_file()]
    except (OSError, yaml.YAMLError):  # The message could quote a credential.
        raise InputError("its kubeconfig cannot be read") from None
    if not files:
        raise InputError("its kubeconfig is missing")

    def entry(section: str, name: object, key: str) -> object:
        """As with kubectl, the first file that has a name decides."""
        lists = (found for file in files if isinstance(found := dig(file, f"{section}s"), list))
        named = (one for entries in lists for one in entries if dig(one, "name") == name)
        return dig(next(named, None), section, key)

    context = context or next(filter(None, (dig(file, "current-context") for file in files)), None)
    if server := entry("cluster", entry("context", context, "cluster"), "server"):
        return str(server)
    raise InputError(f"its kubeconfig has no cluster for the context {context or '(unset)'}")
