"""./dev upstream, on the pinned releases and on ones that have changed."""

import re
import shutil

import pytest
import yaml

from pulumi_batchml.core.model import versions
from tests.support import upstream
from tests.support.paths import ROOT
from tools.check_upstream import main, value_faults


@pytest.mark.parametrize("chart", upstream.CHARTS)
def test_every_value_of_ours_is_one_of_its_chart(chart):
    assert list(value_faults(chart, upstream.chart_values(chart))) == []


def test_a_value_that_a_chart_has_renamed_is_found(tmp_path, capsys):
    (chart := tmp_path / "volcano").mkdir()
    (chart / "Chart.yaml").write_text("name: volcano\nversion: 9.0.0\n")
    values = upstream.chart_values("volcano")
    (chart / "values.yaml").write_text(values.replace("scheduler_feature_gates", "gates"))
    archive = shutil.make_archive(str(chart), "gztar", tmp_path, "volcano")
    for path in (chart, archive):
        assert main([str(path)]) == 1
        assert "has no value custom.scheduler_feature_gates" in capsys.readouterr().out


def test_a_value_that_a_mirror_sets_is_checked_too():
    values = upstream.chart_values("volcano").replace("image_registry", "registry")
    assert list(value_faults("volcano", values)) == [
        "chart volcano has no value basic.image_registry"
    ]


def test_a_field_that_a_crd_has_dropped_is_found(tmp_path, capsys):
    crd = yaml.safe_load(upstream.crd_file("volcano", "queues").read_text())
    for version in crd["spec"]["versions"]:
        del version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["capability"]
    (tmp_path / "queues.yaml").write_text(yaml.safe_dump(crd))
    unchanged = upstream.crd_file("karpenter", "nodepools").parent
    assert main([str(tmp_path), str(unchanged)]) == 1
    *_, total = lines = capsys.readouterr().out.splitlines()
    faults = [line for line in lines if "spec.capability" in line]
    assert total == f"faults: {len(faults)}" != "faults: 0"


@pytest.mark.parametrize("text", [None, "kind: Pod", "kind: CustomResourceDefinition\n: ["])
def test_what_is_no_release_is_an_error(tmp_path, text):
    if text:
        (tmp_path / "file.yaml").write_text(text)
    assert main([str(tmp_path / "file.yaml")]) == 2


def test_the_sandbox_builds_the_releases_that_the_platform_installs():
    modules = "".join(file.read_text() for file in (ROOT / "src").rglob("go.mod"))
    built = [one for one in versions.UPSTREAMS if one.go_module]
    assert len(built) >= 9
    for one in built:
        pinned = re.findall(rf"{re.escape(one.go_module)} v(\S+)", modules)
        assert one.version in pinned, one.name
