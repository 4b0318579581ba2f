import pytest

from tools.check_names import misplaced


@pytest.mark.parametrize(
    ("file", "text", "names"),
    [
        ("plan/render/parts.py", "class YuniKornQueue: ...", ["yunikorn"]),
        ("check/rules/gangs.py", "is_ray = kind == 'TrainJob'", ["ray", "trainjob"]),
        ("core/jobs/kind.py", "# As KubeRay does.", ["kuberay", "ray"]),
        ("core/jobs/kind.py", "array = kaiser_batch_job = 1", []),
        ("spec/pool.py", '"""Such as Volcano."""', []),
        ("spec/pool.py", "name = 'volcano'", ["volcano"]),
        ("integrations/kinds/ray/read.py", "RAY = 'kai-scheduler'", ["kai"]),
        ("integrations/schedulers/kai/install.py", "KAI = 'RayJob'", ["ray", "rayjob"]),
        ("integrations/schedulers/kai/exceptions.py", "KAI = 'RayJob'", []),
    ],
)
def test_a_name_outside_its_folder_is_found(tmp_path, file, text, names):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(text)
    assert [fault.split()[1] for fault in misplaced(tmp_path)] == names
