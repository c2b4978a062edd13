"""How the benchmarks take time and memory."""

import argparse
import ctypes
import platform
import re
import statistics
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch

Name = TypeVar("Name")

_SHORTEST_SAMPLE = 0.1  # seconds; quicker calls are repeated


class Timing(NamedTuple):
    median: float  # seconds a call
    spread: float  # (slowest - fastest) / median

    def __str__(self) -> str:
        milliseconds = self.median * 1e3
        return f"{milliseconds:.{2 if milliseconds < 100 else 0}f} ±{self.spread * 50:.0f}%"


def time_once(call: Callable[[], object], device: str, repeats: int = 1) -> float:
    synchronize = torch.cuda.synchronize if device == "cuda" else lambda: None
    synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    synchronize()
    return (time.perf_counter() - start) / repeats


def time_interleaved(
    calls: Mapping[Name, Callable[[], object]], device: str, rounds: int
) -> dict[Name, Timing]:
    """Warm every call, then time them in turn, so that a busy moment costs all alike."""
    repeats = {}
    for name, call in calls.items():
        first = time_once(call, device)  # which may compile
        repeats[name] = int(_SHORTEST_SAMPLE / min(first, time_once(call, device))) + 1
    samples: dict[Name, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            samples[name].append(time_once(call, device, repeats[name]))
    return {
        name: Timing(statistics.median(times), (max(times) - min(times)) / statistics.median(times))
        for name, times in samples.items()
    }


def high_water_mark() -> int:
    """The most bytes that this process has had resident, on Linux."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def peak_bytes(call: Callable[[], object], device: str) -> int:
    """How far one call raises the memory in use: torch's count on CUDA, the kernel's on Linux."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return torch.cuda.max_memory_allocated() - before

    ctypes.CDLL(None).malloc_trim(0)  # or the call could grow into freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")
    before = high_water_mark()
    call()
    return high_water_mark() - before


def rounds_argument(description: str | None, default: int) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=default)
    return parser.parse_args().rounds


def cells_or_error(measure: Callable[[], list[str]]) -> list[str]:
    """So that one row that fails, as for lack of memory, does not cost the others."""
    try:
        return measure()
    except Exception as error:
        traceback.print_exc()
        return [f"Failed: {type(error).__name__}"]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, each row as soon as it is measured."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def hardware(device: str) -> str:
    if device == "cuda":
        return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    cpuinfo = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    name = names[0] if names else platform.processor()
    return (
        f"{name}, {torch.backends.cpu.get_cpu_capability()}, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}"
    )
