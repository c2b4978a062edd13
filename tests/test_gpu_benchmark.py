"""The runner of the GPU benchmarks, with stand-ins for its jobs."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it ends process groups")

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
# It prints its worker's id, and never ends.
STUCK = "import os, time; print(f'| worker {os.fork() or time.sleep(600)} |'); time.sleep(600)"


def start(out, budget, *programs):
    jobs = {f"job {index}": ["-c", program] for index, program in enumerate(programs)}
    call = f"gpu.run_all({jobs!r}, pathlib.Path({str(out)!r}), {budget})"
    return subprocess.Popen(
        [sys.executable, "-c", f"import gpu, pathlib; exit(not {call})"], cwd=BENCHMARKS
    )


def wait_until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


def has_ended(out):
    worker = out.read_text().partition("| worker ")[2].split()[0]
    try:
        return "zombie" in Path(f"/proc/{worker}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_job_that_fails_or_hangs_costs_the_others_nothing(tmp_path):
    out = tmp_path / "results.md"
    assert start(out, 4, "print('| first |'); 1 / 0", STUCK, "print('| last |')").wait() == 1
    expected = "| first |", "ZeroDivisionError", "status 1", "| worker", "budget", "| last |"
    places = [out.read_text().index(part) for part in expected]
    assert places == sorted(places)
    wait_until(lambda: has_ended(out))


def test_rows_are_written_as_they_come_and_terminating_it_ends_the_workers(tmp_path):
    out = tmp_path / "results.md"
    runner = start(out, 600, STUCK)
    wait_until(lambda: out.exists() and "| worker" in out.read_text())
    runner.terminate()
    assert runner.wait() == 143
    wait_until(lambda: has_ended(out))
