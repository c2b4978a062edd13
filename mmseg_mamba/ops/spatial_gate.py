"""The sigmoid of a convolution to one channel, on the CPU. No gradient.

oneDNN vectorises over the output channels, so it does sixteen times this work.
"""

import numpy as np
from numba import njit, prange
from torch import Tensor

from .numba_bridge import as_arrays, torch_threads
from .simd import LANES, LOG2_E, exp2, fma, load, splat, store


@njit(parallel=True, nogil=True, cache=True, error_model="numpy")
def _gate(maps: np.ndarray, weight: np.ndarray, bias: float, out: np.ndarray) -> None:
    (height, width, channels), side = maps.shape, weight.shape[1]
    planes = np.empty((channels, height + side - 1, width + side - 1), np.float32)
    for c in range(channels):
        for y in range(planes.shape[1]):
            row, inside = planes[c, y], 0 <= y - side // 2 < height
            for x in range(len(row)):
                row[x] = 0
            for x in range(width if inside else 0):
                row[x + side // 2] = maps[y - side // 2, x, c]
    for index in prange(height):
        top = np.int64(index)
        for x in range(0, width, LANES):
            summed = splat(bias)
            for c in range(channels):
                for i in range(side):
                    of_row = splat(0.0)  # so that the rows need not wait for each other
                    for j in range(side):
                        values = load(planes, (c, top + i, x + j), width - x)
                        of_row = fma(values, weight[c, i, j], of_row)
                    summed = summed + of_row
            store(out, (top, x), width - x, 1.0 / (exp2(summed * -LOG2_E) + 1.0))


def spatial_gate(maps: Tensor, weight: np.ndarray, bias: float) -> np.ndarray:
    """`(N, H * W)` from `(N, channels, H, W)`, and a `(channels, side, side)` odd kernel."""
    (by_pixel,) = as_arrays(maps.permute(0, 2, 3, 1))
    out = np.empty(by_pixel.shape[:3], np.float32)
    with torch_threads():
        for own_maps, own_out in zip(by_pixel, out, strict=True):
            _gate(own_maps, weight, bias, own_out)
    return out.reshape(len(out), -1)
