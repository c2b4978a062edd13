"""Compares the optimised network with the plain one, on the user's own inputs."""

import torch
from torch import Tensor

from ...models.logits import choose_classes

_LARGEST_SIDE = 512
# The share of pixels that a half type may change: in one input, and in all that were checked.
_MOST_IN_ONE, _MOST_IN_ALL, _FEWEST_PIXELS = 0.005, 0.0015, 200_000
_FIRST_CHECKS, _LATER_INTERVAL = (1, 4, 16), 64


def probe_of(inputs: Tensor) -> Tensor:
    """The part of a batch that is cheap enough to run twice."""
    return inputs[:1, :, :_LARGEST_SIDE, :_LARGEST_SIDE]


def logits_match(logits: Tensor, expected: Tensor, precision: str) -> bool:
    """Whether they differ by no more than rounding in `precision` can explain."""
    is_exact = precision == "float32" and not logits.is_cuda  # cuDNN rounds float32 to TF32
    tolerance = 1e-3 if is_exact else 5e-3 if precision == "float32" else 5e-2
    if logits.shape != expected.shape:
        return False
    return bool(torch.dist(logits, expected) <= tolerance * expected.norm() + 1e-6)


class DriftMonitor:
    """Says when to check a half type against float32, and whether it changes too many pixels."""

    def __init__(self, threshold: float | None) -> None:
        self.threshold, self.calls, self.changed, self.pixels = threshold, 0, 0, 0

    def is_due(self) -> bool:
        self.calls += 1
        return self.calls in _FIRST_CHECKS or self.calls % _LATER_INTERVAL == 0

    def has_drifted(self, logits: Tensor, expected: Tensor) -> bool:
        half, exact = (choose_classes(each[0], self.threshold) for each in (logits, expected))
        changed = int((half != exact).sum()) if logits.isfinite().all() else half.numel()
        self.changed, self.pixels = self.changed + changed, self.pixels + half.numel()
        in_all = self.changed / max(self.pixels, _FEWEST_PIXELS)
        return changed > _MOST_IN_ONE * half.numel() or in_all > _MOST_IN_ALL
