"""HybridSeg's block for large maps on a CPU, where fresh memory costs as much as arithmetic.

What treats each token alone is done a band at a time, in memory that stays in the cache.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.layers.mamba import MambaMixer
from ..ops import causal_conv_silu, scan_orders
from ..ops.deformable import numba_sample
from ..ops.deformable.operator import POINTS
from ..ops.scan import numba_scan
from ..ops.scan.contract import ScanInputs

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


def deformable_mamba(block: Any, tokens: Tensor) -> Tensor:
    """`DeformableMambaBlock.forward`, in float32."""
    with torch.autocast("cpu", enabled=False):
        out = tokens.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        normed = block.norm(out)
        for own_out, own_normed in zip(out, normed, strict=True):
            _add_mixed(block.mixer, own_normed, own_out.flatten(0, 1))
        sampler = block.sampling
        points = torch.conv2d(normed.permute(0, 3, 1, 2), sampler.weight, sampler.bias, padding=1)
        points = points.permute(0, 2, 3, 1).unflatten(3, (-1, POINTS, 3))
        for rows in points.split(max(_BAND // points[:, 0].numel(), 1), 1):
            rows[..., 2] = rows[..., 2].contiguous().sigmoid_()
        sampled = numba_sample.forward(normed.unflatten(3, (points.shape[3], -1)), points)
        return out.addcmul_(sampled.flatten(3), block.sampling_scale)


def _add_mixed(mixer: MambaMixer, tokens: Tensor, out: Tensor) -> None:
    """Add `mixer`'s result for one `(H, W, channels)` map to `(H * W, channels)`."""
    order = scan_orders(mixer.orders, *tokens.shape[:2])
    (directions, length), tokens = order.shape, tokens.flatten(0, 1)
    (to_x, to_gate), conv = mixer.in_proj.weight.chunk(2), mixer.conv1d
    per_state = directions, length, mixer.split_sizes[1]
    x, y, B, C = _scratch(
        (length, len(to_x)), (directions, length, len(to_x)), per_state, per_state
    )
    size = max(_BAND // len(to_x), 1)
    bands = [slice(first, first + size) for first in range(0, length, size)]
    for band in bands:
        earlier = min(band.start, conv.kernel_size[0] - 1)
        unmixed = F.linear(tokens[None, band.start - earlier : band.stop], to_x)
        x[band] = causal_conv_silu(unmixed, conv.weight, conv.bias)[0, earlier:]
        projected = mixer.x_proj(x[band]).unflatten(1, (directions, -1)).transpose(0, 1)
        low_rank, B[:, band], C[:, band] = projected.split(mixer.split_sizes, 2)
        y[:, band] = mixer.dt_proj(low_rank)
    A, D, bias = mixer.scan_weights()
    inputs = ScanInputs(x[None, None], y[:, None], A, B[:, None], C[:, None], D, bias, order)
    numba_scan.forward(inputs, softplus=True, every_chunk=False, y=inputs.delta)
    for band in bands:
        out[band] += mixer.gated(y[:, None, band], F.linear(tokens[band], to_gate))[0]
