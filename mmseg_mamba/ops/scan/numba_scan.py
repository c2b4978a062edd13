"""The scan on CPU.

A job is one direction, one sample and a range of channels. It takes the tokens a chunk at a time
and the channels a vector at a time, so that the innermost loop keeps its state in a register and
reads only tiles that sit in the first-level cache.
"""

import math

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from ..numba_bridge import as_arrays, torch_threads
from ..simd import (
    LANES,
    LOG2_E,
    Vector,
    add_product,
    exp2,
    fma,
    get,
    load,
    new_tile,
    put,
    softplus_and_slope,
    splat,
    store,
)
from ..tiles import read_scalars, read_tile, take_totals, write_tile
from .contract import CHUNK, ScanInputs

Arrays = tuple[np.ndarray, ...]
Settings = tuple[int, bool, bool]  # channel parts, softplus, transposed

_APART = CHUNK + 1  # rows from one state to the next; a power of two would crowd one cache set


@njit(forceinline=True)
def _job_extent(job: int, parts: int, batch: int, channels: int) -> tuple[int, int, int, int]:
    """The job's direction, sample, first channel and the channel after its last."""
    sequence, part = divmod(job, parts)
    vectors = (channels + LANES - 1) // LANES
    first, stop = vectors * part // parts * LANES, vectors * (part + 1) // parts * LANES
    return sequence // batch, sequence % batch, first, min(stop, channels)


@njit(forceinline=True)
def _step_and_slope(raw: Vector, softplus: bool) -> tuple[Vector, Vector]:
    return softplus_and_slope(raw) if softplus else (raw, splat(1.0))


@njit(forceinline=True)
def _sequence(tokens: np.ndarray, transposed: bool, k: int, b: int) -> np.ndarray:
    """Direction `k` of sample `b`; one direction may stand for all."""
    return tokens[b, k % tokens.shape[1]] if transposed else tokens[k % len(tokens), b]


@njit(error_model="numpy")
def _forward_job(job: int, settings: Settings, inputs: Arrays, outputs: Arrays) -> None:
    parts, softplus, transposed = settings
    x, delta, A, B, C, D, bias, order = inputs
    y, states = outputs
    _, batch, _, size, channels = states.shape
    k, b, first, stop = _job_extent(job, parts, batch, channels)
    x, delta = _sequence(x, transposed, k, b), _sequence(delta, transposed, k, b)
    B, C = _sequence(B, transposed, k, b), _sequence(C, transposed, k, b)
    y, states, spare = _sequence(y, transposed, k, b), states[k, b], new_tile(LANES)
    steps, drives, outs = new_tile(CHUNK), new_tile(CHUNK), new_tile(CHUNK)
    chunk_B, chunk_C = np.empty((size, CHUNK), np.float32), np.empty((size, CHUNK), np.float32)

    for chunk in range((order.shape[1] + CHUNK - 1) // CHUNK):
        tokens = order[k, chunk * CHUNK : (chunk + 1) * CHUNK]
        read_scalars(B, transposed, tokens, chunk_B)
        read_scalars(C, transposed, tokens, chunk_C)
        before, after = min(chunk, len(states)) - 1, min(chunk, len(states) - 1)
        for c in range(first, stop, LANES):
            width = min(LANES, stop - c)
            skip, offset = load(D, (k, c), width), load(bias, (k, c), width)
            read_tile(x, transposed, tokens, c, width, outs, spare)
            read_tile(delta, transposed, tokens, c, width, steps, spare)
            for t in range(len(tokens)):
                step, _ = _step_and_slope(get(steps, t) + offset, softplus)
                put(steps, t, step)
                put(drives, t, step * get(outs, t))
                put(outs, t, skip * get(outs, t))
            for n in range(size):
                rate = load(A, (k, n, c), width) * LOG2_E
                h = load(states, (before, n, c), width) if chunk else splat(0.0)
                for t in range(len(tokens)):
                    h = fma(exp2(get(steps, t) * rate), h, get(drives, t) * chunk_B[n, t])
                    add_product(outs, t, h, chunk_C[n, t])
                store(states, (after, n, c), width, h)
            write_tile(y, transposed, tokens, c, width, outs, spare)


@njit(error_model="numpy")
def _backward_job(
    job: int, settings: Settings, inputs: Arrays, saved: Arrays, grads: Arrays
) -> None:
    parts, softplus, transposed = settings
    x, delta, A, B, C, D, bias, order = inputs
    states, dy = saved
    dx, ddelta, dA, dB, dC, dD, dbias = grads
    _, batch, _, size, channels = states.shape
    k, b, first, stop = _job_extent(job, parts, batch, channels)
    x, delta = _sequence(x, transposed, k, b), _sequence(delta, transposed, k, b)
    B, C = _sequence(B, transposed, k, b), _sequence(C, transposed, k, b)
    dx, ddelta = _sequence(dx, transposed, k, b), _sequence(ddelta, transposed, k, b)
    dy, states, spare = _sequence(dy, transposed, k, b), states[k, b], new_tile(LANES)
    dA, dD, dbias = dA[k, b], dD[k, b], dbias[k, b]
    dB, dC = dB[job % parts, k, b], dC[job % parts, k, b]
    xs, dys, steps, slopes = new_tile(CHUNK), new_tile(CHUNK), new_tile(CHUNK), new_tile(CHUNK)
    drives, decays, carried = new_tile(CHUNK), new_tile(CHUNK), new_tile(CHUNK)
    dsteps, ddrives = new_tile(CHUNK), new_tile(CHUNK)
    # B and C serve all channels: their gradients gather lane by lane, and are summed once a chunk.
    rows = (size + LANES - 1) // LANES * LANES * _APART
    lanes_dB, lanes_dC = new_tile(rows), new_tile(rows)
    chunk_B, chunk_C = np.empty((size, CHUNK), np.float32), np.empty((size, CHUNK), np.float32)
    from_later = np.zeros((size, channels), np.float32)
    zero = splat(0.0)

    for chunk in range(len(states) - 1, -1, -1):
        tokens = order[k, chunk * CHUNK : (chunk + 1) * CHUNK]
        count = len(tokens)
        read_scalars(B, transposed, tokens, chunk_B)
        read_scalars(C, transposed, tokens, chunk_C)
        for c in range(first, stop, LANES):
            width = min(LANES, stop - c)
            skip, offset = load(D, (k, c), width), load(bias, (k, c), width)
            read_tile(x, transposed, tokens, c, width, xs, spare)
            read_tile(dy, transposed, tokens, c, width, dys, spare)
            read_tile(delta, transposed, tokens, c, width, steps, spare)
            for t in range(count):
                step, slope = _step_and_slope(get(steps, t) + offset, softplus)
                put(steps, t, step)
                put(slopes, t, slope)
                put(drives, t, step * get(xs, t))
                put(dsteps, t, zero)
                put(ddrives, t, zero)

            for n in range(size):
                rate = load(A, (k, n, c), width)
                rate2 = rate * LOG2_E
                h = load(states, (chunk - 1, n, c), width) if chunk else zero
                for t in range(count):
                    decay = exp2(get(steps, t) * rate2)
                    put(decays, t, decay)
                    put(carried, t, decay * h)
                    h = fma(decay, h, get(drives, t) * chunk_B[n, t])
                    add_product(lanes_dC, n * _APART + t, h, get(dys, t))
                dh, decay, drate = load(from_later, (n, c), width), splat(1.0), zero
                for back in range(count):
                    # Unsigned, which spares the check for a negative index.
                    t = np.uint64(count - 1 - back)  # type: ignore[assignment]
                    dh = fma(dh, decay, get(dys, t) * chunk_C[n, t])
                    decay = get(decays, t)
                    dexponent = dh * get(carried, t)
                    drate = fma(dexponent, get(steps, t), drate)
                    add_product(dsteps, t, dexponent, rate)
                    add_product(ddrives, t, dh, chunk_B[n, t])
                    add_product(lanes_dB, n * _APART + t, dh, get(drives, t))
                store(from_later, (n, c), width, dh * decay)
                store(dA, (n, c), width, load(dA, (n, c), width) + drate)

            dskip, doffset = zero, zero
            for t in range(count):
                draw = fma(get(ddrives, t), get(xs, t), get(dsteps, t)) * get(slopes, t)
                dvalue = fma(get(ddrives, t), get(steps, t), get(dys, t) * skip)
                put(dsteps, t, draw)
                put(ddrives, t, dvalue)
                dskip, doffset = fma(get(dys, t), get(xs, t), dskip), doffset + draw
            write_tile(ddelta, transposed, tokens, c, width, dsteps, spare)
            write_tile(dx, transposed, tokens, c, width, ddrives, spare)
            store(dD, (c,), width, load(dD, (c,), width) + dskip)
            store(dbias, (c,), width, load(dbias, (c,), width) + doffset)

        for n in range(0, size, LANES):
            for t in range(count):
                row, cell = n * _APART + t, (tokens[t], n)
                store(dB, cell, size - n, take_totals(lanes_dB, row, _APART, spare))
                store(dC, cell, size - n, take_totals(lanes_dC, row, _APART, spare))


@njit(parallel=True, nogil=True, cache=True)
def _forward(jobs: int, settings: Settings, inputs: Arrays, outputs: Arrays) -> None:
    for job in prange(jobs):
        _forward_job(np.int64(job), settings, inputs, outputs)


@njit(parallel=True, nogil=True, cache=True)
def _backward(jobs: int, settings: Settings, inputs: Arrays, saved: Arrays, grads: Arrays) -> None:
    for job in prange(jobs):
        _backward_job(np.int64(job), settings, inputs, saved, grads)


def _arrays(inputs: ScanInputs, *tokens: Tensor) -> Arrays:
    return as_arrays(*map(inputs.memory_view, tokens))


def _kernel_inputs(inputs: ScanInputs) -> Arrays:
    x, delta, B, C = _arrays(inputs, inputs.x, inputs.delta, inputs.B, inputs.C)
    A, D, bias = as_arrays(inputs.A.mT, inputs.D, inputs.bias)
    return x, delta, A, B, C, D, bias, inputs.visiting_order().numpy()


def _channel_parts(sequences: int, channels: int, threads: int) -> int:
    """Into how many ranges to cut the channels, so that every thread gets an equal share."""
    if sequences >= 8 * threads:
        return 1
    return min(threads // math.gcd(sequences, threads), math.ceil(channels / LANES))


def forward(
    inputs: ScanInputs, softplus: bool, every_chunk: bool, y: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`y` may be a contiguous float32 `delta`, since each tile is read before it is written."""
    directions, batch, _, channels = inputs.delta.shape
    y = inputs.new_tokens(inputs.delta, torch.float32) if y is None else y
    states = inputs.new_states(every_chunk)
    outputs = (*_arrays(inputs, y), states.numpy())
    with torch_threads() as threads:
        parts = _channel_parts(directions * batch, channels, threads)
        if inputs.channels_first:  # each channel is a stream, and the prefetcher follows only a few
            parts = math.ceil(channels / LANES)
        settings = (parts, softplus, inputs.channels_first)
        _forward(directions * batch * parts, settings, _kernel_inputs(inputs), outputs)
    return y, states


def backward(
    inputs: ScanInputs, softplus: bool, states: Tensor, grad_y: Tensor
) -> tuple[Tensor, ...]:
    directions, batch, _, size, channels = states.shape
    dx, ddelta = (inputs.new_tokens(inputs.delta, torch.float32) for _ in range(2))
    # Jobs write their own partial sums, so the result does not depend on their timing.
    dA = states.new_zeros((directions, batch, size, channels))
    dD, dbias = (states.new_zeros((directions, batch, channels)) for _ in range(2))
    saved = (*as_arrays(states), *_arrays(inputs, grad_y))
    with torch_threads() as threads:
        parts = _channel_parts(directions * batch, channels, threads)
        dB, dC = (states.new_empty((parts, *inputs.B.shape)) for _ in range(2))
        grads = _arrays(inputs, dx, ddelta) + as_arrays(dA, dB, dC, dD, dbias)
        settings = (parts, softplus, inputs.channels_first)
        _backward(directions * batch * parts, settings, _kernel_inputs(inputs), saved, grads)
    return dx, ddelta, dA.sum(1).mT, dB.sum(0), dC.sum(0), dD.sum(1), dbias.sum(1)
