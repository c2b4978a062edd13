"""The Mamba mixer and HybridSeg's block on a CPU, where fresh memory can cost more than sums.

What treats each token alone is done a band at a time, in memory that stays in the cache.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from ..ops import scan_orders
from ..ops.deformable import numba_sample
from ..ops.deformable.operator import POINTS
from ..ops.numba_conv import convolve
from ..ops.scan import numba_scan
from ..ops.scan.contract import ScanInputs
from .fused_conv import packed_linear

_BAND = 2**19  # tokens x inner channels
_SCRATCH: ContextVar[list[Tensor]] = ContextVar("scratch")


def with_shared_scratch(forward: Callable[[Tensor], Any], x: Tensor) -> Any:
    """For the length of this call, the blocks all work in the same memory."""
    mark = _SCRATCH.set([])
    try:
        return forward(x)
    finally:
        _SCRATCH.reset(mark)


def _scratch(*shapes: tuple[int, ...]) -> list[Tensor]:
    sizes, kept = [math.prod(shape) for shape in shapes], _SCRATCH.get([])
    if not kept or len(kept[0]) < sum(sizes):
        kept[:] = [torch.empty(sum(sizes), dtype=torch.float32)]
    parts = kept[0][: sum(sizes)].split(sizes)
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


class BandedMixer:
    """`MambaMixer.forward`, in float32."""

    def __init__(self, mixer: Any) -> None:
        self.mixer, self.scan_weights = mixer, mixer.scan_weights()
        self.to_x, self.to_gate = map(packed_linear, mixer.in_proj.weight.chunk(2))
        for layer in mixer.x_proj, mixer.out_proj:
            layer.forward = packed_linear(layer.weight)

    def __call__(self, tokens: Tensor, out: Tensor | None = None) -> Tensor:
        """The result is added to `out`, which must be contiguous."""
        out = torch.zeros(tokens.shape, dtype=torch.float32) if out is None else out
        order = scan_orders(self.mixer.orders, *tokens.shape[1:3])
        with torch.autocast("cpu", enabled=False):
            for own, result in zip(tokens.float().flatten(1, 2), out.flatten(1, 2), strict=True):
                self._add_mixed(own, order, result)
        return out

    def _add_mixed(self, tokens: Tensor, order: Tensor, out: Tensor) -> None:
        mixer, conv, (A, D, bias) = self.mixer, self.mixer.conv1d, self.scan_weights
        (directions, inner, state), length = A.shape, tokens.shape[0]
        x, y, B, C = _scratch(
            (length, inner), *((directions, length, width) for width in (inner, state, state))
        )
        size = max(_BAND // inner, 1)
        bands = [slice(first, first + size) for first in range(0, length, size)]
        for band in bands:
            earlier = min(band.start, conv.kernel_size[0] - 1)
            unmixed = self.to_x(tokens[None, band.start - earlier : band.stop])
            x[band] = convolve(unmixed, conv.weight, conv.bias)[0, earlier:]
            projected = mixer.x_proj(x[band]).unflatten(1, (directions, -1)).transpose(0, 1)
            low_rank, B[:, band], C[:, band] = projected.split(mixer.split_sizes, 2)
            y[:, band] = mixer.dt_proj(low_rank)
        inputs = ScanInputs(x[None, None], y[:, None], A, B[:, None], C[:, None], D, bias, order)
        numba_scan.forward(inputs, softplus=True, every_chunk=False, y=inputs.delta)
        for band in bands:
            out[band] += mixer.gated(y[:, None, band], self.to_gate(tokens[band]))[0]


def deformable_mamba(block: Any, tokens: Tensor) -> Tensor:
    """`DeformableMambaBlock.forward` in float32, once its mixer is banded."""
    with torch.autocast("cpu", enabled=False):
        out = tokens.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        normed, sampler = block.norm(out), block.sampling
        block.mixer(normed, out)
        points = torch.conv2d(normed.permute(0, 3, 1, 2), sampler.weight, sampler.bias, padding=1)
        points = points.permute(0, 2, 3, 1).unflatten(3, (-1, POINTS, 3))
        for rows in points.split(max(_BAND // points[:, 0].numel(), 1), 1):
            rows[..., 2] = rows[..., 2].contiguous().sigmoid_()
        sampled = numba_sample.forward(normed.unflatten(3, (points.shape[3], -1)), points)
        return out.addcmul_(sampled.flatten(3), block.sampling_scale)
