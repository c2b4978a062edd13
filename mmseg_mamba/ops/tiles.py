"""Moves a run of tokens between a sequence and a tile that has a vector for each token.

A sequence is `(length, channels)`. A `transposed` one is `(channels, length)`, and its tokens must
be consecutive; it is turned 16 x 16 floats at a time, so that whole cache lines are moved.
"""

import numpy as np
from numba import njit

from .simd import LANES, Vector, get, interleave, load, put, splat, store


@njit(forceinline=True)
def _shuffle(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(LANES // 2):
        low, high = interleave(get(source, row), get(source, row + LANES // 2))
        put(target, 2 * row, low)
        put(target, 2 * row + 1, high)


@njit(forceinline=True)
def _transpose(square: np.ndarray, spare: np.ndarray) -> None:
    """Four perfect shuffles of 16 x 16 floats are a transpose."""
    for _ in range(2):
        _shuffle(square, spare)
        _shuffle(spare, square)


@njit
def read_tile(
    sequence: np.ndarray, transposed: bool, tokens: np.ndarray, first: int, width: int,
    tile: np.ndarray, spare: np.ndarray,
) -> None:  # fmt: skip
    """Fill the tile's row `t` with `width` channels of `tokens[t]`, from channel `first`."""
    if not transposed:
        for t in range(len(tokens)):
            put(tile, t, load(sequence, (tokens[t], first), width))
        return
    for t in range(0, len(tokens), LANES):
        square, count = tile[t * LANES :], min(LANES, len(tokens) - t)
        for lane in range(width):
            put(square, lane, load(sequence, (first + lane, tokens[t]), count))
        for lane in range(width, LANES):
            put(square, lane, splat(0.0))
        _transpose(square, spare)


@njit
def write_tile(
    sequence: np.ndarray, transposed: bool, tokens: np.ndarray, first: int, width: int,
    tile: np.ndarray, spare: np.ndarray,
) -> None:  # fmt: skip
    """The reverse of `read_tile`; it may scramble the tile."""
    if not transposed:
        for t in range(len(tokens)):
            store(sequence, (tokens[t], first), width, get(tile, t))
        return
    for t in range(0, len(tokens), LANES):
        square, count = tile[t * LANES :], min(LANES, len(tokens) - t)
        _transpose(square, spare)
        for lane in range(width):
            store(sequence, (first + lane, tokens[t]), count, get(square, lane))


@njit
def read_scalars(
    sequence: np.ndarray, transposed: bool, tokens: np.ndarray, by_channel: np.ndarray
) -> None:
    """Fill `by_channel[c, t]` with channel `c` of `tokens[t]`."""
    if transposed:
        for c in range(len(by_channel)):
            for t in range(0, len(tokens), LANES):
                count = min(LANES, len(tokens) - t)
                store(by_channel, (c, t), count, load(sequence, (c, tokens[t]), count))
        return
    for t in range(len(tokens)):
        for c in range(len(by_channel)):
            by_channel[c, t] = sequence[tokens[t], c]


@njit(forceinline=True)
def take_totals(tile: np.ndarray, first: int, stride: int, spare: np.ndarray) -> Vector:
    """Lane `i` is the sum of the tile's row `first + i * stride`, which is then zeroed."""
    for row in range(LANES):
        put(spare, row, get(tile, first + row * stride))
        put(tile, first + row * stride, splat(0.0))
    for half in 8, 4, 2, 1:
        for row in range(half):
            low, high = interleave(get(spare, row), get(spare, row + half))
            put(spare, row, low + high)
    return get(spare, 0)
