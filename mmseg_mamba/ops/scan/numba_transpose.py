"""A transposing copy that moves whole cache lines."""

import numpy as np
from numba import njit, prange
from torch import Tensor

from ..simd import LANES, get, interleave, load, new_tile, put, store
from ..threads import torch_threads

_BLOCK = 64


@njit(forceinline=True)
def _shuffle(source: np.ndarray, target: np.ndarray) -> None:
    """One perfect shuffle of 16 x 16 floats; four of them are a transpose."""
    for row in range(LANES // 2):
        low, high = interleave(get(source, row), get(source, row + LANES // 2))
        put(target, 2 * row, low)
        put(target, 2 * row + 1, high)


@njit
def _transpose_band(source: np.ndarray, target: np.ndarray, band: int) -> None:
    """Transpose the `band`th run of `_BLOCK` rows or columns, whichever there are more of."""
    rows, columns = source.shape
    start, stop = band * _BLOCK, min((band + 1) * _BLOCK, max(rows, columns))
    tile, spare = new_tile(LANES), new_tile(LANES)
    for across in range(0, min(rows, columns), LANES):
        for along in range(start, stop, LANES):
            top, left = (along, across) if rows >= columns else (across, along)
            height, width = min(LANES, rows - top), min(LANES, columns - left)
            for row in range(height):
                put(tile, row, load(source, (top + row, left), width))
            for _ in range(2):
                _shuffle(tile, spare)
                _shuffle(spare, tile)
            for column in range(width):
                store(target, (left + column, top), height, get(tile, column))


@njit(parallel=True, nogil=True, cache=True)
def _swap(source: np.ndarray, target: np.ndarray) -> None:
    outer, inner, rows, columns = source.shape
    bands = (max(rows, columns) + _BLOCK - 1) // _BLOCK
    for job in prange(outer * inner * bands):
        matrix, band = divmod(np.int64(job), bands)
        i, j = divmod(matrix, inner)
        _transpose_band(source[i, j], target[j, i], band)


def swap_into(source: Tensor, target: Tensor) -> None:
    """`target[j, i, column, row] = source[i, j, row, column]`, for contiguous float32."""
    with torch_threads():
        _swap(source.detach().numpy(), target.numpy())
