"""The parts of the kubelet that need no cluster. The rest is in live/training/test_kubelet.py."""

from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox.execution import Logs
from pulumi_batchml.sandbox.execution.container import back_off
from pulumi_batchml.sandbox.execution.logs import log_file


def test_back_off_doubles_to_five_minutes_and_a_long_run_resets_it():
    waits = [back_off(None, ran_for=1)]
    while len(waits) < 8:
        waits.append(back_off(waits[-1], ran_for=1))

    assert waits == [0, 10, 20, 40, 80, 160, 300, 300]
    assert back_off(300, ran_for=601) == 0


def test_logs_give_each_whole_line_once(tmp_path):
    home = SandboxHome(tmp_path)
    home.logs.mkdir(parents=True)
    (home.logs / "kubelet.log").write_text("not a pod's\n")
    logs, file = Logs(home), log_file(home, "research", "train.v2-0", "main")

    file.write_bytes(b"step 1 \xff\nstep")
    assert list(logs.new_lines()) == [("research", "train.v2-0", "main", "step 1 \ufffd")]

    file.write_bytes(b"step 1 \xff\nstep 2\n")
    assert [line for *_, line in logs.new_lines()] == ["step 2"]
    assert list(logs.new_lines()) == []
