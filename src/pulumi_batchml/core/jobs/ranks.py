"""Telling the pods of one role where their first is, for operators that do not."""

from collections.abc import Mapping

from pulumi_batchml.core.jobs.torchrun import Launch
from pulumi_batchml.core.kube.objects import Manifest

_JOB = "BATCHML_JOB"
_PORT = "23456"


def has_our_ranks(container: Manifest) -> bool:
    return any(item.get("name") == _JOB for item in container.get("env") or ())


def needs_ranks(launch: Launch) -> bool:
    return launch.has_all_flags and bool(launch.missing) and not launch.is_alone


def give_ranks(container: Manifest, pods: int, job_label: str, index_label: str, host: str) -> None:
    """Sets the variables of torchrun and of `init_process_group`, but for those that it has.

    `host` has `{job}` for the job's name. Each pod reads that itself, so a copy can be renamed.
    """
    ours: dict[str, Manifest] = {
        _JOB: _from_label(job_label),
        "RANK": _from_label(index_label),
        "WORLD_SIZE": {"value": str(pods)},
        "MASTER_ADDR": {"value": host.replace("{job}", f"$({_JOB})")},
        "MASTER_PORT": {"value": _PORT},
        "PET_NODE_RANK": _from_label(index_label),
        "PET_NNODES": {"value": str(pods)},
        "PET_MASTER_ADDR": {"value": "$(MASTER_ADDR)"},
        "PET_MASTER_PORT": {"value": "$(MASTER_PORT)"},
    }
    if has_our_ranks(container):  # Its replicas may have been edited since.
        for item in container["env"]:
            if item.get("name") in ("WORLD_SIZE", "PET_NNODES") and "value" in item:
                item["value"] = str(pods)
    add_variables(container, ours)


def add_variables(container: Manifest, sources: Mapping[str, Manifest]) -> None:
    """By name, each with its `value` or `valueFrom`. Those that the container has stay."""
    env = container.get("env") or []
    named = [item.get("name") for item in env]
    container["env"] = env + [{"name": k, **v} for k, v in sources.items() if k not in named]


def _from_label(key: str) -> Manifest:
    return {"valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{key}']"}}}
