"""Each module of release 0.1.0 imports by its path, with the names that old_modules.txt lists."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.moved.table import MOVED
from tests.support.builders import prepared, pytorch_job

LINES = Path(__file__).with_name("old_modules.txt").read_text().splitlines()
OLD = {module: names for module, *names in map(str.split, LINES)}
DOCUMENTED = (
    "components.plugin",
    "errors",
    "locations",
    "policy.pack",
    "rehearsal.engine",
    "rehearsal.jobs",
    "rehearsal.scenario",
    "spec.stack_file",
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def python(program, *flags):
    return subprocess.run([sys.executable, *flags, "-c", program], capture_output=True, text=True)


def test_every_name_is_there():
    modules = {name: importlib.import_module(f"pulumi_batchml.{name}") for name in OLD}
    pinned = [(module, name) for module, names in OLD.items() for name in names]
    lost = [(module, name) for module, name in pinned if not hasattr(modules[module], name)]
    assert lost == []


def test_the_table_holds_only_what_was_released():
    assert {key.partition(":")[0] for key in MOVED} <= OLD.keys()


def test_what_the_docs_import_has_not_moved():
    imports = "".join(f"import pulumi_batchml.{name}\n" for name in DOCUMENTED)
    done = python(imports, "-W", "error::DeprecationWarning:__main__")
    assert done.returncode == 0, done.stderr
    assert not set(DOCUMENTED) & MOVED.keys()


def test_an_old_import_warns_at_the_users_line():
    done = python("pass\nfrom pulumi_batchml.model import marks\nprint(marks.POOL)")
    assert done.stdout == f"{labels.POOL}\n"
    assert (
        "<string>:2: DeprecationWarning: pulumi_batchml.model.marks has moved to "
        "pulumi_batchml.core.model.labels"
    ) in done.stderr


def test_a_name_that_left_its_module_warns():
    from pulumi_batchml.sandbox import lifecycle

    with pytest.warns(DeprecationWarning, match="lifecycle:is_federation"):
        assert lifecycle.is_karmada is lifecycle.is_federation


def test_old_and_new_paths_give_the_same_objects():
    from pulumi_batchml.model.families import SCHEDULER_NAMES, Family
    from pulumi_batchml.workloads import registry

    assert registry.kind_of is kind_of
    job = prepared(pytorch_job())
    family = kind_of(job).read(job).family
    assert family is Family.VOLCANO is Family("Volcano")
    assert [SCHEDULER_NAMES[one] for one in Family][:2] == ["volcano", "yunikorn"]


@pytest.mark.parametrize("name", ["kube.fast_yaml", "model.labels", "nowhere"])
def test_a_path_that_never_was_is_an_error(name):
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module(f"pulumi_batchml.{name}")


def test_a_pods_size_takes_added_containers_as_it_did():
    from pulumi_batchml.workloads.fields import requesting, size_of

    template = {"spec": {"containers": [requesting(cpu="1")]}}
    assert size_of(template, beside=[requesting(cpu="2")]) == {"cpu": 3000}
    assert size_of(template, [requesting(cpu="2")]) == {"cpu": 2000}
