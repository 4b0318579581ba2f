"""What the sandbox and a rehearsal take from the integrations' folders."""

import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from pulumi_batchml.core.kube.objects import reference
from pulumi_batchml.core.release import OperatorRelease, SchedulerRelease
from pulumi_batchml.integrations import registry
from pulumi_batchml.rehearsal.adapt import adapted
from pulumi_batchml.rehearsal.stand_ins import missing_for
from pulumi_batchml.sandbox import controllers
from pulumi_batchml.sandbox.controllers import Unavailable, extras_of, local_controllers
from pulumi_batchml.sandbox.extras import UnavailableError
from tests.rehearsal.test_jobs import read
from tests.support import builders
from tests.support.installs import built_wheel
from tests.support.paths import ROOT

EMPTY_CLUSTER = SimpleNamespace(get=lambda *_: None)


def test_each_scheduler_and_operator_runs_or_says_why_not():
    releases = (registry.provided("release", one) for one in (SchedulerRelease, OperatorRelease))
    refused = {one.release.name for one in registry.provided("sandbox", Unavailable)}
    assert {one.name for some in releases for one in some} == {*local_controllers(), *refused}


def test_a_stack_gets_the_programs_of_what_it_installs():
    operators = ["training", "trainer", {"name": "ray", "mode": "existing"}]
    spec = builders.spec({"operators": operators})
    installed = ["trainer-controller-manager", "jobset"]
    assert [one.program for one in extras_of(spec)] == installed
    assert [one.program for one in extras_of(spec, True)] == [*installed, "kuberay-operator"]


def test_what_cannot_run_is_refused_with_a_fix(monkeypatch):
    with pytest.raises(UnavailableError, match=r"cannot run KAI, .*\n  fix: .*coscheduling"):
        extras_of(builders.spec_on("kai"))
    monkeypatch.setattr(controllers, "local_controllers", dict)
    with pytest.raises(UnavailableError, match="training operator, whose folder has no recipe"):
        extras_of(builders.spec())


def test_the_wheel_holds_each_go_module_and_chart(tmp_path):
    sources = {extra.source for one in local_controllers().values() for extra in one.extras}
    files = {file for source in sources for file in source.rglob("*") if file.is_file()}
    assert {"go.mod", "go.sum", "Chart.yaml"} <= {file.name for file in files}
    with zipfile.ZipFile(built_wheel(tmp_path)) as wheel:
        assert files <= {ROOT / "src" / Path(name) for name in wheel.namelist()}


def stand_ins(job):
    return [reference(objects[0]) for objects in missing_for(job, EMPTY_CLUSTER)]


def test_a_volcano_job_loses_its_own_claims_and_gets_those_that_it_names():
    plain, named = builders.volcano_job(2), {"mountPath": "/a", "volumeClaimName": "data"}
    plain["spec"]["volumes"] = [named, {"mountPath": "/b", "volumeClaim": {"accessModes": []}}]
    job = adapted(read(plain), builders.spec())
    assert job.manifest["spec"]["volumes"] == [named]
    assert ["no storage" in note.text for note in job.notes] == [True]
    assert "PersistentVolumeClaim/data" in stand_ins(job)


def test_a_spark_application_gets_its_claims_and_its_drivers_account():
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    plain = builders.data_job("spark")
    job = read(plain, builders.spec({"operators": ["spark"]}))
    job.manifest["spec"]["volumes"] = [volume]
    job.manifest["spec"]["driver"]["serviceAccount"] = "own"
    assert {"PersistentVolumeClaim/data", "ServiceAccount/own"} <= {*stand_ins(job)}
