"""Times the selective scan beside mamba-ssm and mambapy, and prints Markdown tables."""

import argparse
import multiprocessing
import os
import platform
import statistics
from collections.abc import Callable, Mapping
from typing import Any

import torch
from measure import hardware, peak_bytes, print_table, time_interleaved, time_once
from scan_contenders import STATE, Contender, Shape, contenders

from mmseg_mamba.ops import choose_backend, selective_scan

SHAPES = [
    Shape(4, 8, 8, 256),  # a small network's bottleneck, in training
    Shape(4, 1, 32, 1280),  # HyMambaNet's bottleneck at 512x512
    Shape(4, 1, 64, 128),
    Shape(1, 1, 14, 384),  # a ViT-sized sequence
    Shape(1, 8, 32, 128),
    Shape(1, 1, 128, 40),  # long and narrow
]
OURS = ("selective_scan", "selective_scan_fn")
PASSES = ("forward", "with_backward")

# The reference's backward pass fills a whole tensor for every token: minutes a call past this.
_LONGEST_REFERENCE_BACKWARD = 256

Results = dict[Shape, Mapping[str, Any]]


def _calls(field: dict[str, Contender], shape: Shape, which: str) -> dict[str, Callable[[], Any]]:
    calls = {name: getattr(contender, which) for name, contender in field.items()}
    if which == "with_backward" and shape.side**2 > _LONGEST_REFERENCE_BACKWARD:
        del calls["selective_scan_ref"]
    return calls


def _peaks(device: str) -> dict[str, Results]:
    peaks: dict[str, Results] = {which: {} for which in PASSES}
    for shape in SHAPES:
        field = contenders(shape, device)
        for name in OURS:
            field[name].with_backward()  # loads the kernels
        for which in PASSES:
            calls = _calls(field, shape, which).items()
            peaks[which][shape] = {name: peak_bytes(call, device) / 1e6 for name, call in calls}
    return peaks


def _print_table(
    title: str, results: Results, size: Callable[[Any], float], show: Callable[[Any], str]
) -> None:
    names = list(results[SHAPES[0]])
    print(f"\n{title}\n")
    print("| shape |", " | ".join([*names, *(f"best peer / {name}" for name in OURS)]), "|")
    print("|---" * (1 + len(names) + len(OURS)) + "|")
    ratios = []
    for shape, row in results.items():
        best_peer = min(size(value) for name, value in row.items() if name not in OURS)
        ratios.append([best_peer / size(row[name]) for name in OURS])
        cells = [show(row[name]) if name in row else "not run" for name in names]
        print(f"| {shape} |", " | ".join(cells + [f"{ratio:.1f}" for ratio in ratios[-1]]), "|")
    means = [f"**{statistics.geometric_mean(column):.1f}**" for column in zip(*ratios, strict=True)]
    print("| geometric mean |", " | ".join([""] * len(names) + means), "|")


def _print_limits(rounds: int) -> None:
    """The scan's rate beside the processor's, which a large float32 convolution shows."""
    shape = SHAPES[2]
    scan = contenders(shape, "cpu")["selective_scan"]
    maps = torch.randn(1, 256, 64, 64).contiguous(memory_format=torch.channels_last)
    weights = torch.randn(256, 256, 3, 3).contiguous(memory_format=torch.channels_last)
    calls = {
        "forward": scan.forward,
        "with backward": scan.with_backward,
        "convolution": lambda: torch.conv2d(maps, weights),
    }
    work = [scan.grad_y.numel() * STATE] * 2 + [62 * 62 * weights.numel()]
    rows = []
    for threads in 1, torch.get_num_threads():
        torch.set_num_threads(threads)
        times = time_interleaved(calls, "cpu", rounds).values()
        rates = (f"{count / t.median / 1e9:.1f}" for count, t in zip(work, times, strict=True))
        rows.append([str(threads), *rates])
    title = f"Billions a second: state updates at {shape}, and multiply-adds"
    print_table(title, ["threads", *calls], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    device = arguments.device

    x, A = (torch.ones([1] * axes, device=device, requires_grad=True) for axes in (4, 3))
    first = time_once(lambda: selective_scan(x, x, A, x, x)[0].sum().backward(), device)
    print(f"{hardware(device)}; {choose_backend(device)} back end; first call {first:.1f} s")
    print(f"Shapes are directions x batch x length x channels; state {STATE}; float32.")

    times: dict[str, Results] = {which: {} for which in PASSES}
    for shape in SHAPES:
        field = contenders(shape, device)
        for which in PASSES:
            calls = _calls(field, shape, which)
            times[which][shape] = time_interleaved(calls, device, arguments.rounds)
    for which in PASSES:
        _print_table(f"Time, {which} (ms)", times[which], lambda timing: timing.median, str)

    if device == "cpu":
        _print_limits(arguments.rounds)
    if device == "cpu" and platform.libc_ver()[0] != "glibc":
        return
    # In a process whose allocator returns memory at once, so that one call can't hide in another's.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = "16384"
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        peaks = pool.apply(_peaks, (device,))
    for which in PASSES:
        # The kernel counts resident memory in batches of pages, so tiny readings are rounded up.
        title = f"Peak memory, {which} (MB)"
        _print_table(title, peaks[which], lambda peak: max(peak, 0.5), "{:.1f}".format)


if __name__ == "__main__":
    main()
