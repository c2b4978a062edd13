"""What `Predictor` needs of a back end."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor


class InferenceBackend(Protocol):
    device: torch.device
    precision: str
    blank: float  # a prepared pixel that has no data
    out_channels: int
    threshold: float | None
    align_corners: bool
    is_per_pixel: bool  # so that padding would change nothing

    def prepare(self, images: Sequence[np.ndarray]) -> Tensor:
        """`(N, bands, H, W)` on the device, from equal RGB arrays; it may be padded."""

    def __call__(self, inputs: Tensor) -> Tensor:
        """float32 logits, at the size of `inputs`."""

    def coarse(self, inputs: Tensor) -> Tensor:
        """float32 logits that give those when they are upsampled bilinearly."""
