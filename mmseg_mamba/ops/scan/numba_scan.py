"""The scan on CPU.

A job is one direction, one sample and a range of channels. It takes the tokens a chunk at a time
and the channels a vector at a time, so that the sweeps read only tiles that sit in the cache. While
they work on one tile, the next is fetched.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from ..cpu.numba_bridge import as_arrays, kernel, torch_threads, uncounted
from ..cpu.simd import LANES, fma, get, load, new_tile, prefetch, put, splat, stack_tile, store
from ..cpu.token_io import prefetch_rows, read_scalars, read_tile, take_totals, write_tile
from .contract import CHUNK, ScanInputs
from .numba_sweeps import AHEAD, APART, BACK, make_steps, sweep_ahead, sweep_back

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
    x, delta, A, B, C, D, bias, orders = inputs
    y, states = outputs
    chunk_B, chunk_C = scratch
    _, batch, _, size, channels = states.shape
    k, b, first, stop = _job_extent(job, parts, batch, channels)
    x, delta = _sequence(x, transposed, k, b), _sequence(delta, transposed, k, b)
    B, C = _sequence(B, transposed, k, b), _sequence(C, transposed, k, b)
    y, states = _sequence(y, transposed, k, b), states[k, b]
    order = orders[k % len(orders)]
    steps, drives, outs = stack_tile(CHUNK), stack_tile(CHUNK), stack_tile(CHUNK)
    rates, hs = stack_tile(AHEAD), stack_tile(AHEAD)

    for chunk in range((len(order) + CHUNK - 1) // CHUNK):
        tokens = order[chunk * CHUNK : (chunk + 1) * CHUNK]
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
            coming, coming_c = _next_tile(order, chunk, 1, c, first, stop)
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
    x, delta, A, B, C, D, bias, orders = inputs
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
    order = orders[k % len(orders)]
    xs, dys, steps = stack_tile(CHUNK), stack_tile(CHUNK), stack_tile(CHUNK)
    slopes, drives = stack_tile(CHUNK), stack_tile(CHUNK)
    dsteps, ddrives = stack_tile(CHUNK), stack_tile(CHUNK)
    rates, hs, drates, dhs = stack_tile(BACK), stack_tile(BACK), stack_tile(BACK), stack_tile(BACK)
    zero = splat(0.0)

    for chunk in range(len(states) - 1, -1, -1):
        tokens = order[chunk * CHUNK : (chunk + 1) * CHUNK]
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

            coming, coming_c = _next_tile(order, chunk, -1, c, first, stop)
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


def _channel_parts(sequences: int, channels: int, threads: int) -> int:
    """Into how many ranges to cut the channels, so that every thread gets an equal share."""
    if sequences >= 8 * threads:
        return 1
    return min(threads // math.gcd(sequences, threads), math.ceil(channels / LANES))


class Plan:
    """Scans tensors with the shapes of these. See `contract.Plan`.

    A torch call takes as long as a few tokens' scan, so the views are NumPy's where they can be.
    """

    def __init__(self, tensors: Sequence[Any], channels_first: bool, softplus: bool) -> None:
        inputs = ScanInputs.viewing(tensors, channels_first)
        self.channels_first, self.softplus = channels_first, softplus
        self.directions, self.batch, self.length, self.channels = inputs.delta.shape
        self.state = inputs.A.shape[-1]
        self.shares_x = len(inputs.x) < self.directions
        self.shapes = [(inputs.memory_view(t) if t.ndim == 4 else t).shape for t in inputs[:7]]

    def forward(
        self, tensors: Sequence[Any], every_chunk: bool, y: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`y` may be a contiguous float32 `delta`, since each tile is read before it is written."""
        x, delta, A, *_ = tensors
        sequences, chunks = self.directions * self.batch, math.ceil(self.length / CHUNK)
        y = A.new_empty(delta.shape) if y is None else y
        kept = chunks if every_chunk else 1
        states = A.new_empty(self.directions, self.batch, kept, self.state, self.channels)
        outputs = self._as_tokens(y), states.numpy()
        with torch_threads() as threads:
            parts = _channel_parts(sequences, self.channels, threads)
            if self.channels_first:  # each channel is a stream, and the prefetcher follows few
                parts = math.ceil(self.channels / LANES)
            settings = parts, self.softplus, self.channels_first
            _forward(sequences * parts, settings, self._arrays(tensors), outputs)
        return y.to(x.dtype), states.mT

    def backward(self, tensors: Sequence[Any], states: Tensor, dy: Tensor) -> list[Tensor]:
        _, delta, A, *_ = tensors
        directions, batch, channels = self.directions, self.batch, self.channels
        if not self.channels_first and dy.stride(0) == 0:
            dy = dy[:1]  # the directions were summed: don't copy their gradient for each
        saved_states, saved_dy = as_arrays(states.mT, dy)
        saved = saved_states, saved_dy.reshape(-1, *self.shapes[1][1:])
        dx, ddelta = A.new_empty(delta.shape), A.new_empty(delta.shape)
        # Jobs write their own partial sums, so the result does not depend on their timing.
        dA = np.zeros((directions, batch, self.state, channels), np.float32)
        dD, dbias = np.zeros((2, directions, batch, channels), np.float32)
        with torch_threads() as threads:
            parts = _channel_parts(directions * batch, channels, threads)
            dB, dC = np.empty((2, parts, directions, batch, self.length, self.state), np.float32)
            grads = self._as_tokens(dx), self._as_tokens(ddelta), dA, dB, dC, dD, dbias
            settings = parts, self.softplus, self.channels_first
            _backward(directions * batch * parts, settings, self._arrays(tensors), saved, grads)
        axes = (1, 0, 3, 2) if self.channels_first else (0, 1, 2, 3)
        with np.errstate(all="ignore"):  # a loss scaler's infinities are expected
            dB, dC = (each.sum(0).transpose(axes) for each in (dB, dC))
            totals = dA.sum(1).swapaxes(1, 2), dB, dC, dD.sum(1), dbias.sum(1)
        gradients = [dx.sum(0, keepdim=True) if self.shares_x else dx, ddelta]
        for total, given in zip(totals, tensors[2:], strict=False):
            gradients.append(torch.from_numpy(total.copy().reshape(given.shape)))
        return [each.to(given.dtype) for each, given in zip(gradients, tensors, strict=False)]

    def _as_tokens(self, result: Tensor) -> np.ndarray:
        return result.numpy().reshape(self.shapes[1])

    def _arrays(self, tensors: Sequence[Any]) -> Arrays:
        *floats, order = tensors
        x, delta, A, B, C, D, bias = map(np.ndarray.reshape, as_arrays(*floats), self.shapes)
        if order is None:
            orders = np.arange(self.length, dtype=np.int64)[None]
        else:
            orders = order.contiguous().numpy()
        return x, delta, A.swapaxes(1, 2).copy(), B, C, D, bias, orders
