"""A skip joined with a bilinearly enlarged map, in one pass on the CPU. No gradient."""

import numpy as np
from numba import njit, prange
from torch import Tensor

from .enlarged_argmax import sources
from .numba_bridge import as_bits, torch_threads
from .simd import LANES, Vector, fma, load, store


@njit(forceinline=True)
def _between(first: Vector, second: Vector, share: float) -> Vector:
    return fma(second - first, share, first)


@njit(parallel=True, nogil=True, cache=True)
def _join(
    skip: np.ndarray, coarse: np.ndarray, row_starts: np.ndarray, row_weights: np.ndarray,
    column_starts: np.ndarray, column_weights: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    (height, width, channels), own = coarse.shape, skip.shape[2]
    for index in prange(height):
        top, bottom = np.int64(index), min(np.int64(index) + 1, height - 1)
        for y in range(row_starts[top], row_starts[top + 1]):
            for x in range(skip.shape[1]):
                for c in range(0, own, LANES):
                    store(out, (y, x, c), own - c, load(skip, (y, x, c), own - c))
            for left in range(width):
                right = min(left + 1, width - 1)
                for c in range(0, channels, LANES):
                    count, down = channels - c, row_weights[y]
                    upper, lower = (
                        load(coarse, (top, left, c), count),
                        load(coarse, (bottom, left, c), count),
                    )
                    first = _between(upper, lower, down)
                    upper, lower = (
                        load(coarse, (top, right, c), count),
                        load(coarse, (bottom, right, c), count),
                    )
                    second = _between(upper, lower, down)
                    for x in range(column_starts[left], column_starts[left + 1]):
                        store(
                            out, (y, x, own + c), count, _between(first, second, column_weights[x])
                        )


def enlarged_join(skip: Tensor, coarse: Tensor, align_corners: bool) -> Tensor:
    """`cat([skip, interpolate(coarse)], 1)`, in the type of `coarse`: float32 or bfloat16."""
    batch, own, *size = skip.shape
    rows, columns = (sources(size[i], coarse.shape[i + 2], align_corners) for i in (0, 1))
    out = coarse.new_empty((batch, *size, own + coarse.shape[1]))
    maps = (as_bits(x.permute(0, 2, 3, 1)) for x in (skip.to(coarse.dtype), coarse))
    with torch_threads():
        for own_skip, own_coarse, own_out in zip(*maps, as_bits(out), strict=True):
            _join(own_skip, own_coarse, *rows, *columns, own_out)
    return out.permute(0, 3, 1, 2)
