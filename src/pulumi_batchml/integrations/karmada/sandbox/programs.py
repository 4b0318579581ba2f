"""Karmada's programs, which are built only once a federation needs them."""

from collections.abc import Sequence
from pathlib import Path

from pulumi_batchml.integrations.karmada.release import KARMADA_RELEASE
from pulumi_batchml.sandbox import go_build
from pulumi_batchml.sandbox.cache import once
from pulumi_batchml.sandbox.programs import Programs, all_programs, built_on_demand

MODULE = "github.com/karmada-io/karmada"
AGGREGATED_API, MANAGER, SCHEDULER, WEBHOOK = SERVERS = (
    "karmada-aggregated-apiserver",
    "karmada-controller-manager",
    "karmada-scheduler",
    "karmada-webhook",
)
_MANIFESTS = {
    "crds": "charts/karmada/_crds/bases",
    "webhooks": "artifacts/deploy/webhook-configuration.yaml",
}


def karmada_programs() -> Programs:
    """Those of a sandbox that is a Karmada control plane, and has no nodes."""
    programs, data = all_programs(), go_build.build_folder() / "karmada"

    def copy_manifests() -> None:
        module = go_build.download(f"{MODULE}@v{KARMADA_RELEASE.version}")
        for name, source in _MANIFESTS.items():
            go_build.copy_tree(module / source, data / name)

    once(data / "complete", copy_manifests)
    return Programs({**programs.paths, **_provided(SERVERS)}, hub=data)


def karmadactl() -> Path:
    return _provided(["karmadactl"])["karmadactl"]


def _provided(names: Sequence[str]) -> dict[str, Path]:
    packages = {name: f"{MODULE}/cmd/{name.removeprefix('karmada-')}" for name in names}
    return built_on_demand("Karmada", packages)
