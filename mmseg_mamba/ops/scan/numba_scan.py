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
    total,
)
from ..threads import torch_threads
from .contract import CHUNK, ScanInputs

Arrays = tuple[np.ndarray, ...]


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


@njit
def _gather(per_token: np.ndarray, tokens: np.ndarray, by_state: np.ndarray) -> None:
    for t in range(len(tokens)):
        for n in range(by_state.shape[0]):
            by_state[n, t] = per_token[tokens[t], n]


@njit(error_model="numpy")
def _forward_job(job: int, parts: int, inputs: Arrays, softplus: bool, outputs: Arrays) -> None:
    x, delta, A, B, C, D, bias, order = inputs
    y, states = outputs
    _, batch, length, channels = delta.shape
    size = A.shape[1]
    k, b, first, stop = _job_extent(job, parts, batch, channels)
    x, delta, y, states = x[k % len(x), b], delta[k, b], y[k, b], states[k, b]
    steps, drives, outs = new_tile(CHUNK), new_tile(CHUNK), new_tile(CHUNK)
    chunk_B, chunk_C = np.empty((size, CHUNK), np.float32), np.empty((size, CHUNK), np.float32)

    for chunk in range((length + CHUNK - 1) // CHUNK):
        tokens = order[k, chunk * CHUNK : (chunk + 1) * CHUNK]
        _gather(B[k, b], tokens, chunk_B)
        _gather(C[k, b], tokens, chunk_C)
        before, after = min(chunk, len(states)) - 1, min(chunk, len(states) - 1)
        for c in range(first, stop, LANES):
            width = min(LANES, stop - c)
            skip, offset = load(D, (k, c), width), load(bias, (k, c), width)
            # Loads alone in their loop, so that many cache misses are in flight at once.
            for t in range(len(tokens)):
                put(outs, t, load(x, (tokens[t], c), width))
                put(steps, t, load(delta, (tokens[t], c), width))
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
            for t in range(len(tokens)):
                store(y, (tokens[t], c), width, get(outs, t))


@njit(error_model="numpy")
def _backward_job(
    job: int, parts: int, inputs: Arrays, softplus: bool, saved: Arrays, grads: Arrays
) -> None:
    x, delta, A, B, C, D, bias, order = inputs
    states, dy = saved
    dx, ddelta, dA, dB, dC, dD, dbias = grads
    _, batch, _, channels = delta.shape
    size = A.shape[1]
    k, b, first, stop = _job_extent(job, parts, batch, channels)
    x, dy, delta, states = x[k % len(x), b], dy[k % len(dy), b], delta[k, b], states[k, b]
    dx, ddelta, dA, dD, dbias = dx[k, b], ddelta[k, b], dA[k, b], dD[k, b], dbias[k, b]
    dB, dC = dB[job % parts, k, b], dC[job % parts, k, b]
    xs, dys, steps, slopes = new_tile(CHUNK), new_tile(CHUNK), new_tile(CHUNK), new_tile(CHUNK)
    drives, decays, carried = new_tile(CHUNK), new_tile(CHUNK), new_tile(CHUNK)
    dsteps, ddrives = new_tile(CHUNK), new_tile(CHUNK)
    # B and C serve all channels: their gradients gather lane by lane, and are summed once a chunk.
    lanes_dB, lanes_dC = new_tile(size * CHUNK), new_tile(size * CHUNK)
    chunk_B, chunk_C = np.empty((size, CHUNK), np.float32), np.empty((size, CHUNK), np.float32)
    from_later = np.zeros((size, channels), np.float32)
    zero = splat(0.0)

    for chunk in range(len(states) - 1, -1, -1):
        tokens = order[k, chunk * CHUNK : (chunk + 1) * CHUNK]
        count = len(tokens)
        _gather(B[k, b], tokens, chunk_B)
        _gather(C[k, b], tokens, chunk_C)
        for c in range(first, stop, LANES):
            width = min(LANES, stop - c)
            skip, offset = load(D, (k, c), width), load(bias, (k, c), width)
            for t in range(count):
                put(xs, t, load(x, (tokens[t], c), width))
                put(dys, t, load(dy, (tokens[t], c), width))
                put(steps, t, load(delta, (tokens[t], c), width))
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
                    add_product(lanes_dC, n * CHUNK + t, h, get(dys, t))
                dh, decay, drate = load(from_later, (n, c), width), splat(1.0), zero
                for back in range(count):
                    t = np.uint64(count - 1 - back)  # unsigned: spares the negative-index check
                    dh = fma(dh, decay, get(dys, t) * chunk_C[n, t])
                    decay = get(decays, t)
                    dexponent = dh * get(carried, t)
                    drate = fma(dexponent, get(steps, t), drate)
                    add_product(dsteps, t, dexponent, rate)
                    add_product(ddrives, t, dh, chunk_B[n, t])
                    add_product(lanes_dB, n * CHUNK + t, dh, get(drives, t))
                store(from_later, (n, c), width, dh * decay)
                store(dA, (n, c), width, load(dA, (n, c), width) + drate)

            dskip, doffset = zero, zero
            for t in range(count):
                draw = fma(get(ddrives, t), get(xs, t), get(dsteps, t)) * get(slopes, t)
                dvalue = fma(get(ddrives, t), get(steps, t), get(dys, t) * skip)
                store(ddelta, (tokens[t], c), width, draw)
                store(dx, (tokens[t], c), width, dvalue)
                dskip, doffset = fma(get(dys, t), get(xs, t), dskip), doffset + draw
            store(dD, (c,), width, load(dD, (c,), width) + dskip)
            store(dbias, (c,), width, load(dbias, (c,), width) + doffset)

        for n in range(size):
            for t in range(count):
                dB[tokens[t], n] = total(get(lanes_dB, n * CHUNK + t))
                dC[tokens[t], n] = total(get(lanes_dC, n * CHUNK + t))
                put(lanes_dB, n * CHUNK + t, zero)
                put(lanes_dC, n * CHUNK + t, zero)


@njit(parallel=True, nogil=True, cache=True)
def _forward(jobs: int, parts: int, inputs: Arrays, softplus: bool, outputs: Arrays) -> None:
    for job in prange(jobs):
        _forward_job(np.int64(job), parts, inputs, softplus, outputs)


@njit(parallel=True, nogil=True, cache=True)
def _backward(
    jobs: int, parts: int, inputs: Arrays, softplus: bool, saved: Arrays, grads: Arrays
) -> None:
    for job in prange(jobs):
        _backward_job(np.int64(job), parts, inputs, softplus, saved, grads)


def _arrays(*tensors: Tensor) -> Arrays:
    return tuple(tensor.detach().numpy() for tensor in tensors)


def _kernel_inputs(inputs: ScanInputs) -> Arrays:
    x, delta, A, B, C, D, bias, _ = inputs
    floats = (tensor.float() for tensor in (x, delta, A.mT.contiguous(), B, C, D, bias))
    return _arrays(*floats, inputs.visiting_order())


def _channel_parts(sequences: int, channels: int, threads: int) -> int:
    """Into how many ranges to cut the channels, so that every thread gets an equal share."""
    if sequences >= 8 * threads:
        return 1
    return min(threads // math.gcd(sequences, threads), math.ceil(channels / LANES))


def forward(inputs: ScanInputs, softplus: bool, every_chunk: bool) -> tuple[Tensor, Tensor]:
    directions, batch, _, channels = inputs.delta.shape
    y, states = inputs.A.new_empty(inputs.delta.shape), inputs.new_states(every_chunk)
    with torch_threads() as threads:
        parts = _channel_parts(directions * batch, channels, threads)
        jobs = directions * batch * parts
        _forward(jobs, parts, _kernel_inputs(inputs), softplus, _arrays(y, states))
    return y, states


def backward(
    inputs: ScanInputs, softplus: bool, states: Tensor, grad_y: Tensor
) -> tuple[Tensor, ...]:
    directions, batch, _, channels = inputs.delta.shape
    dx, ddelta = (states.new_empty(inputs.delta.shape) for _ in range(2))
    # Jobs write their own partial sums, so the result does not depend on their timing.
    dA = torch.zeros_like(states[:, :, 0], memory_format=torch.contiguous_format)
    dD, dbias = (states.new_zeros((directions, batch, channels)) for _ in range(2))
    with torch_threads() as threads:
        parts = _channel_parts(directions * batch, channels, threads)
        dB, dC = (states.new_empty((parts, *inputs.B.shape)) for _ in range(2))
        saved, grads = _arrays(states, grad_y.float()), _arrays(dx, ddelta, dA, dB, dC, dD, dbias)
        _backward(directions * batch * parts, parts, _kernel_inputs(inputs), softplus, saved, grads)
    return dx, ddelta, dA.sum(1).mT, dB.sum(0), dC.sum(0), dD.sum(1), dbias.sum(1)
