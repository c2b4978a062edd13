"""The causal convolution and its SiLU in one pass, on the CPU. No gradient."""

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from .numba_bridge import as_arrays, as_bits, torch_threads
from .simd import LANES, LOG2_E, exp2, fma, load, store


@njit(parallel=True, nogil=True, cache=True, error_model="numpy")
def _convolve(
    tokens: np.ndarray, apart: int, taps: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    length, channels = out.shape
    for index in prange(length):
        t = int(np.int64(index))
        for c in range(0, channels, LANES):
            count = channels - c
            summed = load(bias, (c,), count)
            for back in range(min(len(taps), t + 1)):
                earlier = load(tokens, ((t - back) * apart + c,), count)
                summed = fma(earlier, load(taps, (len(taps) - 1 - back, c), count), summed)
            store(out, (t, c), count, summed / (exp2(summed * -LOG2_E) + 1.0))


def convolve(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """As `causal_conv_silu`. Tokens that are a slice of wider ones are read where they lie."""
    if weight.shape[:2] != (tokens.shape[2], 1) or bias.shape != weight.shape[:1]:
        raise ValueError(f"Weights of {tuple(weight.shape)} don't fit {tuple(tokens.shape)}.")
    tokens = tokens if tokens.stride(2) == 1 else tokens.contiguous()
    (_, length, channels), apart = tokens.shape, tokens.stride(1)
    out, weights = tokens.new_empty(tokens.shape), as_arrays(weight[:, 0].T, bias)
    with torch_threads():
        for sequence, result in zip(tokens, as_bits(out), strict=True):
            flat = torch.as_strided(sequence, ((length - 1) * apart + channels,), (1,))
            _convolve(as_bits(flat), apart, *weights, result)
    return out
