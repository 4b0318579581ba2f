"""Checks our chart values and objects against a new release's charts and CRDs.

Each argument is a chart, as a folder or an archive, or a file or folder of CRDs.
"""

import re
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import (
    KeyPath,
    Manifest,
    api_group,
    dig,
    manifest,
    reference,
    spell,
)
from pulumi_batchml.core.kube.source import read_source
from pulumi_batchml.errors import BatchmlError, InputError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.programs import control_plane_programs
from pulumi_batchml.sandbox.waiting import becomes_true
from tools.sample_platforms import every_chart, every_object

_CRD = "CustomResourceDefinition"
_PASSED_ON = {"resources", "featureGates", "nodeSelector"}


def unknown_keys(
    ours: Mapping[str, Any], defaults: Mapping[str, Any], path: KeyPath = ()
) -> Iterator[KeyPath]:
    """Helm ignores them. Below a default that is null or empty, a chart takes any keys."""
    for key, value in ours.items():
        if key not in defaults:
            yield (*path, key)
        elif isinstance(value, dict) and isinstance(defaults[key], dict) and defaults[key]:
            yield from unknown_keys(value, defaults[key], (*path, key))


def value_faults(name: str, values_file: str) -> Iterator[str]:
    if not (charts := [c for c in every_chart() if c.name == name]):
        known = ", ".join(sorted({chart.name for chart in every_chart()}))
        raise InputError(f"the platform installs no chart {name}\n  fix: give one of {known}")
    defaults = yaml.safe_load(values_file) or {}
    ours = [chart.values for chart in charts]
    ours += [image.values_below("mirror") for chart in charts for image in chart.images]
    for path in dict.fromkeys(p for values in ours for p in unknown_keys(values, defaults)):
        # Some keys are described only in a comment, and some sections are passed on whole.
        is_described = re.search(rf"#\s*{re.escape(str(path[-1]))}:", values_file)
        if not (is_described or _PASSED_ON & {*path[:-1]}):
            yield f"chart {name} has no value {spell(path)}"


def object_faults(api: KubeApi, crds: Sequence[Manifest]) -> Iterator[str]:
    """By the API server's strict validation, which also runs the CRDs' own rules."""
    kinds = {(crd["spec"]["group"], crd["spec"]["names"]["kind"]): crd for crd in crds}
    ours = [obj for obj in every_object() if (api_group(obj), obj["kind"]) in kinds]
    if not ours:
        raise InputError("the platform makes no object of these CRDs\n  fix: give others")
    for crd in (kinds[kind] for kind in {(api_group(obj), obj["kind"]) for obj in ours}):
        api.create(crd)
        becomes_true(lambda: _is_served(api, crd), 30)  # noqa: B023
    for name in {obj["metadata"].get("namespace") for obj in ours} - {None}:
        api.create(manifest("v1", "Namespace", name))
    for obj in ours:
        try:
            api.create(obj, dry_run=True)
        except ApiError as error:
            yield f"{reference(obj)} ({obj['apiVersion']}): {error}"
    print(f"{len(ours)} objects of {len({obj['kind'] for obj in ours})} kinds checked")


def _is_served(api: KubeApi, crd: Manifest) -> bool:
    version = next(one["name"] for one in crd["spec"]["versions"] if one["served"])
    try:
        api.list(f"{crd['spec']['group']}/{version}", crd["spec"]["names"]["kind"])
    except ApiError:
        return False
    return True


def _files(path: Path) -> dict[str, str]:
    """The YAML files in it, by their paths from its top."""
    if path.is_dir():
        return {str(f.relative_to(path)): _text(f) for f in path.rglob("*.y*ml") if f.is_file()}
    if not tarfile.is_tarfile(path):
        return {path.name: _text(path)}
    with tarfile.open(path) as archive:
        members = {m.name: archive.extractfile(m) for m in archive if m.name.endswith("ml")}
        return {name.partition("/")[2]: f.read().decode() for name, f in members.items() if f}


def _text(file: Path) -> str:
    return read_source(file).text


def _crds_in(files: Mapping[str, str]) -> Iterator[Manifest]:
    """Not those that are Helm templates."""
    for name, text in files.items():
        if f"kind: {_CRD}" in text and not name.startswith("templates/"):
            documents = yaml.load_all(text, yaml.CSafeLoader)
            yield from (one for one in documents if dig(one, "kind") == _CRD)


def faults_of(paths: Sequence[Path]) -> Iterator[str]:
    crds: list[Manifest] = []
    for path in paths:
        files = _files(path)
        crds += (own := list(_crds_in(files)))
        if "Chart.yaml" in files:
            about = yaml.safe_load(files["Chart.yaml"])
            yield from value_faults(about["name"], files.get("values.yaml", ""))
            print(f"the values for chart {about['name']} {about['version']} checked")
        elif not own:
            raise InputError(f"{path}: holds no chart and no CRD\n  fix: see ./dev help")
    if crds:
        with tempfile.TemporaryDirectory() as folder:
            home = SandboxHome(Path(folder))
            with lifecycle.started(home, control_plane_programs()):
                yield from object_faults(KubeApi(home.kubeconfig), crds)


def main(arguments: Sequence[str]) -> int:
    try:
        if not arguments:
            raise InputError(str(__doc__))
        faults = list(dict.fromkeys(faults_of([Path(word) for word in arguments])))
    except (BatchmlError, OSError, yaml.YAMLError) as error:
        print(error, file=sys.stderr)
        return 2
    print("\n".join([*faults, f"faults: {len(faults)}"]))
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
