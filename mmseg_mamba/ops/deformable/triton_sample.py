"""Deformable sampling on CUDA. A row is one group of channels at one pixel."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..triton_launch import FUSED_MULTIPLY_ADDS

_CELLS = 512  # rows x channels of a program
# Nine points of every pixel of a 2048 x 2048 map can add this much each without overflow.
_FIXED_POINT_RANGE = 2.0**37


@triton.jit
def _split(offset, base, size):
    """The cell before `base + offset`, and how far past it that is. Far outside stays outside."""
    whole = tl.floor(offset)
    return base + tl.where(tl.abs(whole) < size + 2, whole, size + 2).to(tl.int32), offset - whole


@triton.jit(do_not_specialize=["row_count", "height", "width"])
def sample_kernel(
    features, points, out, dfeatures, dpoints, scale, row_count, height, width,
    GROUPS: tl.constexpr, CHANNELS: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Writes `out`; or, given `dfeatures`, reads it as the output's gradient."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    channels = tl.arange(0, WIDTH)[None, :]
    live = rows < row_count
    wanted, cells = live & (channels < CHANNELS), rows * CHANNELS + channels
    pixel = (rows // GROUPS % (height * width)).to(tl.int32)
    row, column = pixel // width, pixel % width
    summed = tl.zeros([ROWS, WIDTH], tl.float32)
    if dfeatures is not None:
        grad = tl.load(out + cells, wanted, 0.0).to(tl.float32)
    for k in range(9):
        point = (rows * 9 + k) * 3
        x, across = _split(tl.load(points + point, live).to(tl.float32), column + k % 3 - 1, width)
        y, down = _split(tl.load(points + point + 1, live).to(tl.float32), row + k // 3 - 1, height)
        mask = tl.load(points + point + 2, live, 0.0).to(tl.float32)
        sample, by_x, by_y = tl.zeros_like(summed), tl.zeros_like(summed), tl.zeros_like(summed)
        for corner in tl.static_range(4):
            i, j = y + corner // 2, x + corner % 2
            inside = wanted & (i >= 0) & (i < height) & (j >= 0) & (j < width)
            source = cells + ((i - row) * width + j - column).to(tl.int64) * (GROUPS * CHANNELS)
            value = tl.load(features + source, inside, 0.0).to(tl.float32)
            wide, tall = across if corner % 2 else 1 - across, down if corner // 2 else 1 - down
            sample += wide * tall * value
            if dfeatures is not None:
                by_x += (tall if corner % 2 else -tall) * value
                by_y += (wide if corner // 2 else -wide) * value
                share = wide * tall * mask * grad
                if scale is not None:
                    share = (share * tl.load(scale)).to(tl.int64)
                tl.atomic_add(dfeatures + source, share, inside, sem="relaxed")
        summed += mask * sample
        if dfeatures is not None:
            kind = dpoints.dtype.element_ty
            tl.store(dpoints + point, (tl.sum(by_x * grad, 1)[:, None] * mask).to(kind), live)
            tl.store(dpoints + point + 1, (tl.sum(by_y * grad, 1)[:, None] * mask).to(kind), live)
            tl.store(dpoints + point + 2, tl.sum(sample * grad, 1)[:, None].to(kind), live)
    if dfeatures is None:
        tl.store(out + cells, summed.to(out.dtype.element_ty), wanted)


def _launch(features: Tensor, *tensors: Any) -> None:
    batch, height, width, groups, channels = features.shape
    row_count, padded = batch * height * width * groups, 1 << (channels - 1).bit_length()
    rows = max(_CELLS // padded, 1)
    with torch.cuda.device_of(features):
        sample_kernel[(-(-row_count // rows),)](
            features, *tensors, row_count, height, width, groups, channels, rows, padded,
            num_stages=1, **FUSED_MULTIPLY_ADDS,
        )  # fmt: skip


def forward(features: Tensor, points: Tensor) -> Tensor:
    out = torch.empty_like(features)
    _launch(features, points, out, None, None, None)
    return out


def backward(features: Tensor, points: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    scale = None
    if torch.are_deterministic_algorithms_enabled() and grad.numel():
        # Integers add up to the same bits in any order.
        largest = grad.abs().max().float() * points[..., 2].abs().max().float()
        scale = _FIXED_POINT_RANGE / largest.clamp(min=1e-25)
    dfeatures = torch.zeros_like(features, dtype=torch.float32 if scale is None else torch.int64)
    dpoints = torch.empty_like(points)
    _launch(features, points, grad, dfeatures, dpoints, scale)
    return dfeatures if scale is None else dfeatures / scale, dpoints
