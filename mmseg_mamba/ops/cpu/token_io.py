"""Moves a chunk of tokens between a sequence and a buffer that has a vector for each token.

A sequence is `(length, channels)`. A `transposed` one is `(channels, length)`, and its tokens must
be consecutive; it is turned 16 x 16 floats at a time, so that whole cache lines are moved.
"""

import numpy as np
from numba import njit

from .simd import LANES, Vector, get, interleave, load, prefetch, put, splat, stack_tile, store


@njit(forceinline=True)
def _shuffle(source: np.ndarray, target: np.ndarray, by_fours: bool) -> None:
    for row in range(LANES // 2):
        low, high = interleave(get(source, row), get(source, row + LANES // 2), by_fours)
        put(target, 2 * row, low)
        put(target, 2 * row + 1, high)


@njit(forceinline=True)
def _transpose(square: np.ndarray, spare: np.ndarray) -> None:
    """Two perfect shuffles transpose the blocks of 4 x 4 floats, and two more each block."""
    _shuffle(square, spare, True)
    _shuffle(spare, square, True)
    _shuffle(square, spare, False)
    _shuffle(spare, square, False)


@njit(forceinline=True)
def read_tile(
    sequence: np.ndarray, transposed: bool, tokens: np.ndarray, first: int, width: int,
    tile: np.ndarray,
) -> None:  # fmt: skip
    """Fill the tile's row `t` with `width` channels of `tokens[t]`, from channel `first`."""
    if not transposed:
        for t in range(len(tokens)):
            put(tile, t, load(sequence, (tokens[t], first), width))
        return
    square, spare = stack_tile(LANES), stack_tile(LANES)
    for t in range(0, len(tokens), LANES):
        start, count = tokens[t], len(tokens) - t
        for lane in range(LANES):
            put(square, lane, load(sequence, (first + lane, start), count * (lane < width)))
        _transpose(square, spare)
        for row in range(LANES):
            put(tile, t + row, get(square, row))


@njit(forceinline=True)
def write_tile(
    sequence: np.ndarray, transposed: bool, tokens: np.ndarray, first: int, width: int,
    tile: np.ndarray,
) -> None:  # fmt: skip
    """The reverse of `read_tile`."""
    if not transposed:
        for t in range(len(tokens)):
            store(sequence, (tokens[t], first), width, get(tile, t))
        return
    square, spare = stack_tile(LANES), stack_tile(LANES)
    for t in range(0, len(tokens), LANES):
        start, count = tokens[t], len(tokens) - t
        for row in range(LANES):
            put(square, row, get(tile, t + row))
        _transpose(square, spare)
        for lane in range(LANES):
            store(sequence, (first + lane, start), count * (lane < width), get(square, lane))


@njit(forceinline=True, error_model="numpy")
def prefetch_rows(
    sequences: tuple[np.ndarray, ...], transposed: bool, tokens: np.ndarray, first: int, done: int,
    more: int, whole: int,
) -> None:  # fmt: skip
    """Ask for the shares `done` to `done + more`, out of `whole`, of tiles that are needed next."""
    start, stop = len(tokens) * done // whole, len(tokens) * min(done + more, whole) // whole
    for sequence in sequences:
        for row in range(start, stop):
            if transposed:
                prefetch(sequence, (first + row % LANES, tokens[0] + row // LANES * LANES))
            else:
                prefetch(sequence, (tokens[row], first))


@njit(forceinline=True)
def read_scalars(
    sequence: np.ndarray, transposed: bool, tokens: np.ndarray, by_channel: np.ndarray
) -> None:
    """Fill `by_channel[c, t]` with channel `c` of `tokens[t]`; `by_channel` is whole squares."""
    channels = sequence.shape[0 if transposed else 1]
    square, spare = stack_tile(LANES), stack_tile(LANES)
    for t in range(0, len(tokens), LANES):
        count = len(tokens) - t
        if transposed:
            for c in range(channels):
                store(by_channel, (c, t), LANES, load(sequence, (c, tokens[t]), count))
            continue
        for c in range(0, channels, LANES):
            for row in range(LANES):
                put(square, row, load(sequence, (tokens[t + min(row, count - 1)], c), channels - c))
            _transpose(square, spare)
            for lane in range(LANES):
                store(by_channel, (c + lane, t), LANES, get(square, lane))


@njit(forceinline=True)
def take_totals(tile: np.ndarray, first: int, stride: int) -> Vector:
    """Lane `i` is the sum of the tile's row `first + i * stride`, which is then zeroed."""
    sums = stack_tile(LANES)
    for row in range(LANES):
        put(sums, row, get(tile, first + row * stride))
        put(tile, first + row * stride, splat(0.0))
    _halve(sums, 8)
    _halve(sums, 4)
    _halve(sums, 2)
    _halve(sums, 1)
    return get(sums, 0)


@njit(forceinline=True)
def _halve(sums: np.ndarray, half: int) -> None:
    for row in range(half):
        low, high = interleave(get(sums, row), get(sums, row + half), half >= 4)
        put(sums, row, low + high)
