"""Channel attention and the sum around it, on the CPU, in two passes over the map. No gradient."""

import math
from collections.abc import Sequence

import numpy as np
from numba import njit, prange
from torch import Tensor

from .numba_bridge import as_arrays, as_bits, kernel, torch_threads
from .simd import LANES, fma, load, splat, store

_PIXELS_A_JOB = 256


@njit(forceinline=True)
def _scales(means: np.ndarray, layers: Sequence[np.ndarray]) -> np.ndarray:
    """Each layer has a row for each output: its weights, then its bias."""
    first, second = layers
    hidden, scales = np.empty(len(first), np.float32), np.empty(len(second), np.float32)
    for i in range(len(first)):
        value = first[i, -1]
        for j in range(len(means)):
            value += first[i, j] * means[j]
        hidden[i] = value * (1 + math.erf(value * 0.5**0.5)) / 2
    for i in range(len(second)):
        value = second[i, -1]
        for j in range(len(hidden)):
            value += second[i, j] * hidden[j]
        scales[i] = 1 / (1 + math.exp(-value))
    return scales


@kernel(parallel=True, nogil=True, error_model="numpy")
def _attend(
    base: np.ndarray, features: np.ndarray, gates: np.ndarray, layers: Sequence[np.ndarray],
    shares: tuple[float, float], out: np.ndarray,
) -> None:  # fmt: skip
    pixels, channels = features.shape
    jobs, gated = (pixels + _PIXELS_A_JOB - 1) // _PIXELS_A_JOB, len(gates) > 0
    sums, means = np.empty((jobs, channels), np.float32), np.empty(channels, np.float32)
    for job in prange(jobs):
        first = np.int64(job) * _PIXELS_A_JOB
        for c in range(0, channels, LANES):
            summed = splat(0.0)
            for p in range(first, min(first + _PIXELS_A_JOB, pixels)):
                gate = gates[p] if gated else np.float32(1)
                summed = fma(load(features, (p, c), channels - c), gate, summed)
            store(sums, (job, c), channels - c, summed)
    for c in range(channels):
        summed_up = 0.0
        for job in range(jobs):
            summed_up += sums[job, c]
        means[c] = summed_up / pixels
    scales = _scales(means, layers)
    for p in prange(pixels):
        gate = np.float32(shares[1]) * (gates[p] if gated else np.float32(1))
        for c in range(0, channels, LANES):
            count = channels - c
            scaled = load(features, (p, c), count) * load(scales, (c,), count)
            store(out, (p, c), count, fma(scaled, gate, load(base, (p, c), count) * shares[0]))


def attended_sum(
    base: Tensor,
    features: Tensor,
    gates: Tensor | None,
    layers: Sequence[np.ndarray],
    shares: tuple[float, float],
) -> Tensor:
    """`shares[0] * base + shares[1] * attention(features * gates)`, in float32 or bfloat16.

    `gates` are `(N, 1, H, W)`. The attention is the two `layers` on the channels' means, with a
    GELU and then a sigmoid.
    """
    batch, channels, height, width = features.shape
    out = features.new_empty((batch, height, width, channels))
    maps = (base.to(out.dtype).permute(0, 2, 3, 1), features.permute(0, 2, 3, 1), out)
    bases, rows, results = (as_bits(each).reshape(batch, -1, channels) for each in maps)
    (by_pixel,) = as_arrays(out.new_empty((batch, 0)) if gates is None else gates.flatten(1))
    with torch_threads():
        for n in range(batch):
            _attend(bases[n], rows[n], by_pixel[n], layers, shares, results[n])
    return out.permute(0, 3, 1, 2)
