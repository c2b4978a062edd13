"""Runs the GPU tests and benchmarks, offline, and writes their results to one Markdown file.

Everything starts at once, because compiling takes most of the time. The benchmarks then measure
one after another, on an idle card. `build_peers.py` makes the mamba-ssm that they need.
"""

import argparse
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from measure import READY, TURNS

ROOT = Path(__file__).parents[1]
BENCHMARKS = [
    "realtime.py --device cuda",
    "training.py hymambanet",
    "training.py hymambanet --mode reduce-overhead",
    "training.py hybridseg",
    "scan_gpu.py",
]
# The rest need rasterio or no GPU.
TESTS = ["tests/ops", "tests/models", "tests/training/test_train.py", "tests/testing/test_test.py"]
TESTS += ["--ignore", "tests/ops/test_triton_compiles.py"]
TESTS += ["tests/inference/test_fast_path.py", "tests/inference/test_predictor.py"]


Job = subprocess.Popen[str]


def start(arguments: list[str], out: IO[str] | int, **settings: str) -> Job:
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, *arguments], stdin=subprocess.PIPE, stdout=out, text=True, cwd=ROOT,
        env=os.environ | {TURNS: "1", "PYTHONPATH": paths} | settings, start_new_session=True,
    )  # fmt: skip


def end(job: Job) -> None:
    """With its workers, which would otherwise go on loading the machine."""
    with suppress(ProcessLookupError):
        os.killpg(job.pid, signal.SIGKILL)


def wait_until_ready(jobs: list[Job], tests: Job, seconds: float) -> None:
    """End those that are not ready in time, so that they can't cost the others their tables."""
    deadline = time.monotonic() + seconds
    watchers = {tests: threading.Thread(target=tests.wait)} | {
        job: threading.Thread(target=any, args=(map(f"{READY}\n".__eq__, job.stdout or ()),))
        for job in jobs
    }
    for watcher in watchers.values():
        watcher.start()
    for job, watcher in watchers.items():
        watcher.join(max(deadline - time.monotonic(), 0))
        if watcher.is_alive():
            end(job)
            watcher.join()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="*", help="work dirs, for inference.py")
    parser.add_argument("--out", type=Path, default=Path("gpu-results.md"))
    parser.add_argument("--patience", type=float, default=400, help="seconds, for warming up")
    arguments, began = parser.parse_args(), time.monotonic()
    commands = [line.split() for line in BENCHMARKS]
    if arguments.runs:
        runs = (str(run.resolve()) for run in arguments.runs)
        commands.insert(0, ["inference.py", "--device", "cuda", *runs])
    together = ["-n", "5"] if importlib.util.find_spec("xdist") else []
    with arguments.out.open("w", buffering=1) as results, tempfile.TemporaryFile("w+") as log:
        pytest = ["-m", "pytest", "-q", "--tb=short", "-rfEs", *together, *TESTS]
        tests = start(pytest, log, OMP_NUM_THREADS="2")  # or its workers would fight over the cores
        jobs = [start([f"benchmarks/{name}", *rest], subprocess.PIPE) for name, *rest in commands]
        try:
            wait_until_ready(jobs, tests, arguments.patience)
            log.seek(0)
            results.write(f"## Tests\n\n```\n{log.read()}\n```\n{failure(tests)}")
            for command, job in zip(commands, jobs, strict=True):
                table = job.communicate("\n")[0]
                results.write(f"\n## {' '.join(command)}\n{table}{failure(job)}")
        finally:
            for job in tests, *jobs:
                end(job)
        results.write(f"\nAll of this took {time.monotonic() - began:.0f} s.\n")
    print(f"Results: {arguments.out}")
    return int(any(job.returncode for job in (tests, *jobs)))


def failure(job: Job) -> str:
    return f"\nFailed, or was ended, with status {job.returncode}.\n" * bool(job.returncode)


if __name__ == "__main__":
    sys.exit(main())
