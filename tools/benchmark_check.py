"""Times `batchml check` beside conftest, on the same files in the same run."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pulumi_batchml
from pulumi_batchml.sandbox import conda
from tools.sample_jobs import as_yaml, cluster, jobs

CONFTEST = "0.68.0"
JOBS, MANY_JOBS = 5_000, 50_000
TRIVIAL_RULE = 'package main\n\ndeny contains "no" if input.kind == "Nothing"\n'


def measure(command: list[str], output: Path) -> tuple[float, float, float]:
    """Seconds, the peak memory in MiB, and CPU seconds, which a busy machine changes less."""
    with output.open("wb") as file:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"{command[0]} failed: {output.read_text()[:2000]}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime


def write_inputs(folder: Path) -> None:
    (folder / "rule.rego").write_text(TRIVIAL_RULE)
    for count in (1, JOBS, MANY_JOBS):
        (folder / f"{count}.yaml").write_text(as_yaml(cluster() + jobs(count)))


def main(folder: Path) -> None:
    # In a process of its own: a child's peak memory starts from its parent's.
    subprocess.run([sys.executable, "-m", __spec__.name, str(folder)], check=True)
    compileall.compile_dir(Path(pulumi_batchml.__file__).parent, quiet=1)  # As pip would.
    conda.install(folder / "peer", {"conftest": CONFTEST})
    conftest = str(folder / "peer/bin/conftest")

    def check(count: int) -> list[str]:
        return ["batchml", "check", "--format=json", str(folder / f"{count}.yaml")]

    peer = [conftest, "test", f"--policy={folder / 'rule.rego'}", str(folder / f"{JOBS}.yaml")]
    runs = {"conftest": peer, "one": check(1), "ours": check(JOBS), "many": check(MANY_JOBS)}
    samples: dict[str, list[tuple[float, float, float]]] = {name: [] for name in runs}
    for _ in range(3):
        for name, command in runs.items():
            samples[name].append(measure(command, folder / f"{name}.out"))
    medians = {
        name: tuple(map(statistics.median, zip(*got, strict=True))) for name, got in samples.items()
    }

    for name, count in (("conftest", JOBS), ("ours", JOBS), ("one", 1), ("many", MANY_JOBS)):
        seconds, memory, cpu = medians[name]
        size = (folder / f"{count}.yaml").stat().st_size / 1e6
        line = f"{count:>6} jobs, {size:6.2f} MB: {seconds:6.2f} s, CPU {cpu:6.2f} s"
        line += f", {memory:5.0f} MiB" if count > 1 else ""  # That would be this process's own.
        if name == "conftest":
            print(f"conftest {line}")
        else:
            report = json.loads((folder / f"{name}.out").read_text())
            print(
                f"batchml  {line}, {len(report['gangs'])} gangs, {len(report['findings'])} findings"
            )
    share = [ours / peer for ours, peer in zip(medians["ours"], medians["conftest"], strict=True)]
    print(f"batchml takes {share[0]:.2f} of conftest's time, and {share[2]:.2f} of its CPU time")
    growth = [many / few for many, few in zip(medians["many"], medians["ours"], strict=True)]
    print(
        f"ten times the jobs take {growth[0]:.1f} times the time, {growth[1]:.1f} times the memory"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        write_inputs(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
