"""How time and memory grow: Mamba-2's scan with length, HybridSeg with area. Linux only."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from measure import hardware, peak_bytes, time_interleaved

from mmseg_mamba import Predictor
from mmseg_mamba.config.load import load_config
from mmseg_mamba.ops import chunked_scan
from mmseg_mamba.testing.benchmark import untrained
from mmseg_mamba.utils.process import quieten_libraries, use_huge_pages

HYBRIDSEG = ("quick/hybridseg", "hybridseg/hybridseg_1xb16-800e_railsem19-256x256")


def scan_call(backend: str, device: str, length: int) -> Callable[[], object]:
    """Forward and backward, at ldmnet-s's sizes."""
    heads, head_size, state = 8, 16, 16
    shapes = [
        (1, length, heads, head_size),
        (1, length, heads),
        (heads,),
        *[(1, length, 1, state)] * 2,
    ]
    x, delta, A, B, C = inputs = [torch.rand(s, device=device, requires_grad=True) for s in shapes]
    return lambda: torch.autograd.grad(
        chunked_scan(x, delta, -A, B, C, A, -4 * A, backend=backend).sum(), inputs
    )


def network_call(name: str, device: str, side: int) -> Callable[[], object]:
    config = load_config(name, {"model.test_cfg.mode": "whole"})
    predictor = Predictor.from_card(*untrained(config), name, device)
    return partial(
        predictor, np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    device = arguments.device
    quieten_libraries()
    use_huge_pages()  # as the commands do
    works = {
        f"Mamba-2's scan with backward, `{backend}`": (partial(scan_call, backend), 33_000, 330_000)
        for backend in ("auto", "torch")
    } | {
        f"`{name}`, picture to mask": (partial(network_call, name), 256, 1024) for name in HYBRIDSEG
    }
    print(f"{hardware(device)}\n| Work | Sizes | ms | Ratio | Peak MB | Ratio |\n{'|---' * 6}|")
    for name, (make, *sizes) in works.items():
        calls = {str(size): make(device, size) for size in sizes}
        small, large = time_interleaved(calls, device, arguments.rounds).values()
        low, high = (peak_bytes(call, device) / 1e6 for call in calls.values())
        print(
            f"| {name} | {', '.join(calls)} | {small}, {large} | {large.median / small.median:.1f} "
            f"| {low:.0f}, {high:.0f} | {high / low:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
