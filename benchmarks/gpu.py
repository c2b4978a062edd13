"""Runs the GPU benchmarks and tests, offline and within a time budget, into one Markdown file.

They run one at a time, the most valuable first, and each row or error is written as it comes.
`build_peers.py` makes the mamba-ssm that they need.
"""

import argparse
import importlib.util
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

ROOT = Path(__file__).parents[1]
# The other tests need rasterio, a download or no GPU.
_TESTS = (
    "tests/ops tests/models tests/training/test_train.py tests/training/test_compile.py "
    "tests/testing/test_test.py tests/inference/test_fast_path.py "
    "tests/inference/test_predictor.py --ignore tests/ops/test_triton_compiles.py"
)
_WORKERS = "-n 8" if importlib.util.find_spec("xdist") else ""
JOBS = {
    "scan": "benchmarks/scan_gpu.py",
    "hybridseg": "benchmarks/training.py hybridseg",
    "realtime": "benchmarks/realtime.py --device cuda",
    "data": "benchmarks/data_wait.py",
    "hymambanet": "benchmarks/training.py hymambanet",
    "tests": f"-m pytest -q --tb=short -rfE {_WORKERS} {_TESTS}",
}


def run_job(arguments: Sequence[str], results: IO[str], seconds: float) -> str | None:
    """Return what went wrong, if anything did."""
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    job = subprocess.Popen(
        [sys.executable, "-u", *arguments], stdout=results, stderr=results, cwd=ROOT,
        env=os.environ | {"PYTHONPATH": paths}, start_new_session=True,
    )  # fmt: skip
    try:
        return f"Failed with status {job.returncode}." if job.wait(seconds) else None
    except subprocess.TimeoutExpired:
        return f"Ended after {seconds:.0f} s, to keep within the budget."
    finally:
        with suppress(ProcessLookupError):  # with its workers, which would go on loading the card
            os.killpg(job.pid, signal.SIGKILL)
        job.wait()


def run_all(jobs: Mapping[str, Sequence[str]], out: Path, budget: float) -> bool:
    """Whether all succeeded. No job but the last gets more than two thirds of the time left."""
    began, faults = time.monotonic(), []
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    out.write_text("")
    with out.open("a", buffering=1) as results:
        for done, (name, arguments) in enumerate(jobs.items(), 1):
            start = time.monotonic()
            seconds = (budget - (start - began)) * (1 if done == len(jobs) else 2 / 3)
            results.write(f"## {name}\n")
            fault = run_job(arguments, results, seconds) if seconds > 0 else "No time was left."
            results.write(f"\n{fault or f'This took {time.monotonic() - start:.0f} s.'}\n\n")
            faults.append(fault)
    return not any(faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="*", help="work dirs, for inference.py")
    parser.add_argument("--out", type=Path, default=Path("gpu-results.md"))
    parser.add_argument("--budget", type=float, default=480, help="seconds")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    arguments = parser.parse_args()
    jobs = {name: JOBS[name].split() for name in arguments.only}
    if arguments.runs:
        runs = (str(run.resolve()) for run in arguments.runs)
        jobs = {"inference": ["benchmarks/inference.py", "--device", "cuda", *runs]} | jobs
    succeeded = run_all(jobs, arguments.out, arguments.budget)
    print(f"Results: {arguments.out}")
    return int(not succeeded)


if __name__ == "__main__":
    sys.exit(main())
