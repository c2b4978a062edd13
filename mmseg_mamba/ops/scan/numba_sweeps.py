"""The scan's arithmetic on CPU: one vector of channels, over the `count` tokens of one chunk.

A sweep takes a few states together. They share its loads, and hide each other's latency. Its `B`
and `C` start at the first one's row of `CHUNK` numbers; all other arrays are tiles.
"""

import numpy as np
from numba import njit

from ..cpu.numba_bridge import uncounted
from ..cpu.simd import (
    LOG2_E,
    Vector,
    add_product,
    exp2,
    fma,
    get,
    if_less,
    keep_apart,
    log1p,
    put,
    splat,
    stack_tile,
)
from .contract import CHUNK

AHEAD, BACK = 4, 2  # states in a forward sweep, and in a backward one
APART = CHUNK + 1  # rows from one state to the next; a power of two would crowd one cache set
_KEPT = CHUNK * BACK


@njit(forceinline=True)
def _copy(rows: int, source: np.ndarray, target: np.ndarray) -> None:
    for row in range(rows):
        put(target, row, get(source, row))


@uncounted
def make_steps(
    count: int, softplus: bool, bias: Vector, steps: np.ndarray, slopes: np.ndarray | None
) -> None:
    """Turn `delta` into step sizes in place, and give their derivatives if `slopes` is a tile."""
    keep_apart()
    if not softplus:
        for t in range(count):
            put(steps, t, get(steps, t) + bias)
            if slopes is not None:
                put(slopes, t, splat(1))
        return
    # Two short loops, of which the processor overlaps more rounds than of one long one.
    smalls = stack_tile(CHUNK)
    for t in range(count):
        raw = get(steps, t) + bias
        put(steps, t, raw)
        put(smalls, t, exp2(if_less(raw, 0.0, raw, 0.0 - raw) * LOG2_E))
    for t in range(count):
        raw, small = get(steps, t), get(smalls, t)
        put(steps, t, if_less(raw, 0.0, 0.0, raw) + log1p(small))
        if slopes is not None:
            put(slopes, t, if_less(raw, 0.0, small, 1.0) / (small + 1.0))


@uncounted
def sweep_ahead(
    left: int, count: int, steps: np.ndarray, drives: np.ndarray, A: np.ndarray, B: np.ndarray,
    C: np.ndarray, states: np.ndarray, outs: np.ndarray,
) -> None:  # fmt: skip
    """Carry `states` through the chunk, and add what they give to `outs`.

    If only one state is `left`, as in VMamba, no work is spent on the tile's empty rows.
    """
    keep_apart()
    if left == 1:
        _carry(1, count, steps, drives, A, B, C, states, outs)
    else:
        _carry(AHEAD, count, steps, drives, A, B, C, states, outs)


@njit(forceinline=True, error_model="numpy", _nrt=False)
def _carry(
    rows: int, count: int, steps: np.ndarray, drives: np.ndarray, A: np.ndarray, B: np.ndarray,
    C: np.ndarray, states: np.ndarray, outs: np.ndarray,
) -> None:  # fmt: skip
    rates, hs = stack_tile(AHEAD), stack_tile(AHEAD)
    _copy(rows, states, hs)
    for n in range(rows):
        put(rates, n, get(A, n) * LOG2_E)
    for t in range(count):
        step, drive, out = get(steps, t), get(drives, t), get(outs, t)
        for n in range(rows):
            put(hs, n, fma(exp2(step * get(rates, n)), get(hs, n), drive * B[n * CHUNK + t]))
            out = fma(get(hs, n), C[n * CHUNK + t], out)
        put(outs, t, out)
    _copy(rows, hs, states)


@uncounted
def sweep_back(
    count: int, steps: np.ndarray, drives: np.ndarray, A: np.ndarray, B: np.ndarray, C: np.ndarray,
    states: np.ndarray, douts: np.ndarray, grads: tuple[np.ndarray, ...],
) -> None:  # fmt: skip
    """Redo the chunk from its first `states`, then go back through it, adding to `grads`.

    Those are the gradients of `sweep_ahead`'s arguments. That of the states arrives as of the
    chunk's end, and leaves as of its start. Those of B and C keep each channel's share apart.
    """
    keep_apart()
    dsteps, ddrives, dA, dB, dC, dstates = grads
    rates, hs = stack_tile(BACK), stack_tile(BACK)
    decays, earlier = stack_tile(_KEPT), stack_tile(_KEPT)
    _copy(BACK, states, hs)
    for n in range(BACK):
        put(rates, n, get(A, n) * LOG2_E)
    for t in range(count):
        step, drive, dout = get(steps, t), get(drives, t), get(douts, t)
        for n in range(BACK):
            decay = exp2(step * get(rates, n))
            put(decays, t * BACK + n, decay)
            put(earlier, t * BACK + n, get(hs, n))
            put(hs, n, fma(decay, get(hs, n), drive * B[n * CHUNK + t]))
            add_product(dC, n * APART + t, get(hs, n), dout)

    dhs, drates = stack_tile(BACK), stack_tile(BACK)
    _copy(BACK, A, rates)
    _copy(BACK, dstates, dhs)
    _copy(BACK, dA, drates)
    for t in range(count - 1, -1, -1):
        step, drive, dout = get(steps, t), get(drives, t), get(douts, t)
        dstep, ddrive = get(dsteps, t), get(ddrives, t)
        for n in range(BACK):
            place = np.uint64(n * CHUNK + t)  # unsigned, which spares the check for a negative
            dh = fma(dout, C[place], get(dhs, n))
            put(dhs, n, dh * get(decays, t * BACK + n))
            dexponent = get(dhs, n) * get(earlier, t * BACK + n)
            add_product(drates, n, dexponent, step)
            add_product(dB, n * APART + t, dh, drive)
            dstep, ddrive = fma(dexponent, get(rates, n), dstep), fma(dh, B[place], ddrive)
        put(dsteps, t, dstep)
        put(ddrives, t, ddrive)
    _copy(BACK, dhs, dstates)
    _copy(BACK, drates, dA)
