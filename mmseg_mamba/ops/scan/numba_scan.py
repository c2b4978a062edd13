"""The scan on CPU.

A job is one direction, one sample and a range of channels. It takes the tokens a chunk at a time
and the channels a vector at a time, so that the sweeps read only tiles that sit in the cache. While
they work on one tile, the next is fetched.
"""

import math

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from ..cpu.numba_bridge import as_arrays, kernel, torch_threads
from ..cpu.simd import LANES, fma, get, load, new_tile, prefetch, put, splat, stack_tile, store
from ..cpu.token_io import prefetch_rows, read_scalars, read_tile, take_totals, write_tile
from .contract import CHUNK, ScanInputs
from .numba_sweeps import AHEAD, APART, BACK, make_steps, sweep_ahead, sweep_back, uncounted

Arrays = tuple[np.ndarray, ...]
Settings = tuple[int, bool, bool]  # channel parts, softplus, transposed


@njit(forceinline=True)
def _job_extent(job: int, parts: int, batch: int, channels: int) -> tuple[int, int, int, int]:
    """The job's direction, sample, first channel and the channel after its last."""
    sequence, part = divmod(job, parts)
    vectors = (channels + LANES - 1) // LANES
    first, stop = vectors * part // parts * LANES, vectors * (part + 1) // parts * LANES
    return sequence // batch, sequence % batch, first, min(stop, channels)


@njit(inline="always")
def _sequence(tokens: np.ndarray, transposed: bool, k: int, b: int) -> np.ndarray:
    """Direction `k` of sample `b`; one direction may stand for all."""
    return tokens[b, k % tokens.shape[1]] if transposed else tokens[k % len(tokens), b]


@njit(inline="always")
def _next_tile(
    order: np.ndarray, chunk: int, onwards: int, c: int, first: int, stop: int
) -> tuple[np.ndarray, int]:
    """Its tokens, of which there are none at the end, and its first channel."""
    chunk, c = (chunk, c + LANES) if c + LANES < stop else (chunk + onwards, first)
    return order[chunk * CHUNK : (chunk + 1) * CHUNK], c


@njit(forceinline=True)
def _read_states(
    by_state: np.ndarray, n: int, rows: int, c: int, width: int, tile: np.ndarray
) -> None:
    """From `(state, channels)`. States past the last are zero, and so add nothing."""
    for row in range(rows):
        prefetch(by_state, (n + row + rows, c))
        put(tile, row, load(by_state, (n + row, c), width * (n + row < len(by_state))))


@njit(forceinline=True)
def _write_states(
    by_state: np.ndarray, n: int, rows: int, c: int, width: int, tile: np.ndarray
) -> None:
    for row in range(rows):
        store(by_state, (n + row, c), width * (n + row < len(by_state)), get(tile, row))


@uncounted
def _forward_job(
    job: int, settings: Settings, inputs: Arrays, outputs: Arrays, scratch: Arrays
) -> None:
    parts, softplus, transposed = settings
    x, delta, A, B, C, D, bias, order = inputs
    y, states = outputs
    chunk_B, chunk_C = scratch
    _, batch, _, size, channels = states.shape
    k, b, first, stop = _job_extent(job, parts, batch, channels)
    x, delta = _sequence(x, transposed, k, b), _sequence(delta, transposed, k, b)
    B, C = _sequence(B, transposed, k, b), _sequence(C, transposed, k, b)
    y, states = _sequence(y, transposed, k, b), states[k, b]
    steps, drives, outs = stack_tile(CHUNK), stack_tile(CHUNK), stack_tile(CHUNK)
    rates, hs = stack_tile(AHEAD), stack_tile(AHEAD)

    for chunk in range((order.shape[1] + CHUNK - 1) // CHUNK):
        tokens = order[k, chunk * CHUNK : (chunk + 1) * CHUNK]
        count = len(tokens)
        read_scalars(B, transposed, tokens, chunk_B)
        read_scalars(C, transposed, tokens, chunk_C)
        before, after = states[min(chunk, len(states)) - 1], states[min(chunk, len(states) - 1)]
        for c in range(first, stop, LANES):
            width = min(LANES, stop - c)
            read_tile(delta, transposed, tokens, c, width, steps)
            make_steps(count, softplus, load(bias, (k, c), width), steps, None)
            read_tile(x, transposed, tokens, c, width, outs)
            skip = load(D, (k, c), width)
            for t in range(count):
                put(drives, t, get(outs, t) * get(steps, t))
                put(outs, t, get(outs, t) * skip)
            coming, coming_c = _next_tile(order[k], chunk, 1, c, first, stop)
            for n in range(0, size, AHEAD):
                prefetch_rows((x, delta, y), transposed, coming, coming_c, n, AHEAD, size)
                _read_states(A[k], n, AHEAD, c, width, rates)
                _read_states(before, n, AHEAD, c, width * (chunk > 0), hs)
                sweep_ahead(size - n, count, steps, drives, rates, chunk_B[n], chunk_C[n], hs, outs)
                _write_states(after, n, AHEAD, c, width, hs)
            write_tile(y, transposed, tokens, c, width, outs)


@uncounted
def _backward_job(
    job: int, settings: Settings, inputs: Arrays, saved: Arrays, grads: Arrays, scratch: Arrays
) -> None:
    parts, softplus, transposed = settings
    x, delta, A, B, C, D, bias, order = inputs
    states, dy = saved
    dx, ddelta, dA, dB, dC, dD, dbias = grads
    chunk_B, chunk_C, lanes_dB, lanes_dC, from_later = scratch
    _, batch, _, size, channels = states.shape
    k, b, first, stop = _job_extent(job, parts, batch, channels)
    x, delta = _sequence(x, transposed, k, b), _sequence(delta, transposed, k, b)
    B, C = _sequence(B, transposed, k, b), _sequence(C, transposed, k, b)
    dx, ddelta = _sequence(dx, transposed, k, b), _sequence(ddelta, transposed, k, b)
    dy, states = _sequence(dy, transposed, k, b), states[k, b]
    dA, dD, dbias = dA[k, b], dD[k, b], dbias[k, b]
    dB, dC = dB[job % parts, k, b], dC[job % parts, k, b]
    xs, dys, steps = stack_tile(CHUNK), stack_tile(CHUNK), stack_tile(CHUNK)
    slopes, drives = stack_tile(CHUNK), stack_tile(CHUNK)
    dsteps, ddrives = stack_tile(CHUNK), stack_tile(CHUNK)
    rates, hs, drates, dhs = stack_tile(BACK), stack_tile(BACK), stack_tile(BACK), stack_tile(BACK)
    zero = splat(0.0)

    for chunk in range(len(states) - 1, -1, -1):
        tokens = order[k, chunk * CHUNK : (chunk + 1) * CHUNK]
        count = len(tokens)
        read_scalars(B, transposed, tokens, chunk_B)
        read_scalars(C, transposed, tokens, chunk_C)
        for c in range(first, stop, LANES):
            width = min(LANES, stop - c)
            read_tile(delta, transposed, tokens, c, width, steps)
            make_steps(count, softplus, load(bias, (k, c), width), steps, slopes)
            read_tile(x, transposed, tokens, c, width, xs)
            read_tile(dy, transposed, tokens, c, width, dys)
            for t in range(count):
                put(drives, t, get(xs, t) * get(steps, t))
                put(dsteps, t, zero)
                put(ddrives, t, zero)

            coming, coming_c = _next_tile(order[k], chunk, -1, c, first, stop)
            for n in range(0, size, BACK):
                prefetch_rows(
                    (x, delta, dy, dx, ddelta), transposed, coming, coming_c, n, BACK, size
                )
                _read_states(A[k], n, BACK, c, width, rates)
                _read_states(states[chunk - 1], n, BACK, c, width * (chunk > 0), hs)
                _read_states(dA, n, BACK, c, width, drates)
                _read_states(from_later, n, BACK, c, width, dhs)
                own = n * APART * LANES
                sums = dsteps, ddrives, drates, lanes_dB[own:], lanes_dC[own:], dhs
                sweep_back(count, steps, drives, rates, chunk_B[n], chunk_C[n], hs, dys, sums)
                _write_states(dA, n, BACK, c, width, drates)
                _write_states(from_later, n, BACK, c, width, dhs)

            skip, dskip, doffset = load(D, (k, c), width), zero, zero
            for t in range(count):
                draw = fma(get(ddrives, t), get(xs, t), get(dsteps, t)) * get(slopes, t)
                dvalue = fma(get(ddrives, t), get(steps, t), get(dys, t) * skip)
                put(dsteps, t, draw)
                put(ddrives, t, dvalue)
                dskip, doffset = fma(get(dys, t), get(xs, t), dskip), doffset + draw
            write_tile(ddelta, transposed, tokens, c, width, dsteps)
            write_tile(dx, transposed, tokens, c, width, ddrives)
            store(dD, (c,), width, load(dD, (c,), width) + dskip)
            store(dbias, (c,), width, load(dbias, (c,), width) + doffset)

        for n in range(0, size, LANES):
            for t in range(count):
                row, cell = n * APART + t, (tokens[t], n)
                store(dB, cell, size - n, take_totals(lanes_dB, row, APART))
                store(dC, cell, size - n, take_totals(lanes_dC, row, APART))


@njit
def _by_state(size: int, columns: int) -> np.ndarray:
    """Zeros, with rows for whole vectors of states."""
    rows = (size + LANES - 1) // LANES * LANES
    return new_tile((rows * columns) // LANES).reshape(rows, columns)


@kernel(parallel=True, nogil=True)
def _forward(jobs: int, settings: Settings, inputs: Arrays, outputs: Arrays) -> None:
    size = outputs[1].shape[3]
    for job in prange(jobs):
        scratch = _by_state(size, CHUNK), _by_state(size, CHUNK)
        _forward_job(np.int64(job), settings, inputs, outputs, scratch)


@kernel(parallel=True, nogil=True)
def _backward(jobs: int, settings: Settings, inputs: Arrays, saved: Arrays, grads: Arrays) -> None:
    size, channels = saved[0].shape[3:]
    for job in prange(jobs):
        chunk_B, chunk_C = _by_state(size, CHUNK), _by_state(size, CHUNK)
        # B and C serve all channels: their gradients gather by lane, and are summed once a chunk.
        lanes_dB, lanes_dC = new_tile(len(chunk_B) * APART), new_tile(len(chunk_B) * APART)
        scratch = chunk_B, chunk_C, lanes_dB, lanes_dC, _by_state(size, channels)
        _backward_job(np.int64(job), settings, inputs, saved, grads, scratch)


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
