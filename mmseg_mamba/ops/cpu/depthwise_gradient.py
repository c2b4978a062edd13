"""The weight gradient of a 7x7 depthwise convolution, which oneDNN computes without vectors."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from .numba_bridge import as_bits, kernel, torch_threads
from .simd import LANES, add_product, get, load, put, splat, stack_tile, store

SIDE = 7


@kernel(parallel=True, nogil=True)
def _correlate(padded: np.ndarray, gradient: np.ndarray, out: np.ndarray) -> None:
    batch, height = gradient.shape[:2]
    for job in prange(batch * SIDE):
        image, row = divmod(np.int64(job), SIDE)
        _correlate_row(padded[image, row : row + height], gradient[image], out[image, row])


@kernel(nogil=True)
def _correlate_row(padded: np.ndarray, gradient: np.ndarray, out: np.ndarray) -> None:
    height, width, channels = gradient.shape
    sums = stack_tile(SIDE)
    for c in range(0, channels, LANES):
        for column in range(SIDE):
            put(sums, column, splat(0.0))
        for y in range(height):
            for x in range(width):
                slope = load(gradient, (y, x, c), channels - c)
                for column in range(SIDE):
                    add_product(sums, column, slope, load(padded, (y, x + column, c), channels - c))
        for column in range(SIDE):
            store(out, (column, c), channels - c, get(sums, column))


class DepthwiseConvolution(torch.autograd.Function):
    """A padded 7x7 depthwise convolution of stride 1, in the type of its channels-last input."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        weight, ctx.has_bias = weight.to(maps.dtype), bias is not None
        ctx.save_for_backward(maps, weight)
        bias = None if bias is None else bias.to(maps.dtype)
        return torch.conv2d(maps, weight, bias, 1, SIDE // 2, 1, len(weight))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        maps, weight = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        of_maps = torch.conv2d(gradient, weight.flip(2, 3), None, 1, SIDE // 2, 1, len(weight))
        padded = F.pad(maps.detach().permute(0, 2, 3, 1), (0, 0, *[SIDE // 2] * 4))
        by_pixel = gradient.permute(0, 2, 3, 1)
        sums = torch.empty(len(maps), SIDE, SIDE, len(weight), dtype=torch.float32)
        with torch_threads():
            _correlate(as_bits(padded), as_bits(by_pixel), sums.numpy())
        of_bias = by_pixel.sum((0, 1, 2), dtype=torch.float32) if ctx.has_bias else None
        return of_maps, sums.sum(0).permute(2, 0, 1)[:, None], of_bias
