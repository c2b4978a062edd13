"""A 3x3 convolution in a quarter of the multiplications: Winograd's F(4x4, 3x3), channels-last.

Each 6 x 6 patch of the input is transformed, multiplied cell by cell with the transformed weights,
and transformed back into 4 x 4 outputs. A job takes a few patches through all three steps, so that
nothing in between leaves the cache.
"""

from functools import cached_property

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor, nn

from .numba_bridge import as_arrays, kernel, torch_threads, uncounted
from .simd import (
    LANES,
    fma,
    get,
    if_less,
    keep_apart,
    load,
    new_tile,
    put,
    splat,
    stack_tile,
    store,
)

# The polynomials are evaluated at 0, ±A, ±B and infinity. These round less than ±1 and ±2 do.
_A, _B = 0.625, 1.5
_OUT, _IN, _CELLS = 4, 6, 36
_AT_ONCE = 6  # patches whose sums fill AVX2's registers
_GROUP = 2 * _AT_ONCE  # patches in a job
_MOST_WEIGHTS = 512 * 512 * 9  # transformed, they take four times the memory


class Winograd:
    """A trained convolution that `suits`, for float32 inference."""

    def __init__(self, conv: nn.Conv2d) -> None:
        self.weight = conv.weight.detach()
        (self.bias,) = as_arrays(torch.zeros(len(self.weight)) if conv.bias is None else conv.bias)

    @staticmethod
    def suits(conv: nn.Conv2d) -> bool:
        sizes = conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups
        is_plain = sizes == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and conv.padding_mode == "zeros"
        fills_vectors = conv.in_channels % LANES == conv.out_channels % LANES == 0
        return is_plain and fills_vectors and conv.weight.numel() <= _MOST_WEIGHTS

    @staticmethod
    def repays(height: int, width: int) -> bool:
        """Whether a map fills a job. The batch has no say, so that it changes no image's result."""
        return (height // _OUT) * (width // _OUT) >= _GROUP

    @cached_property
    def _cell_weights(self) -> np.ndarray:
        """`(vectors of out channels, cells, in channels, lanes)`, flat."""
        points = [0, _A, -_A, _B, -_B]
        rows = [np.power(p, range(3)) / np.prod([p - q for q in points if q != p]) for p in points]
        spread = torch.from_numpy(np.vstack([*rows, [0, 0, 1]]))
        cells = self.weight.double().flatten(2) @ torch.kron(spread, spread).T
        return as_arrays(cells.unflatten(0, (-1, LANES)).permute(0, 3, 2, 1))[0].ravel()

    def __call__(self, x: Tensor, addend: Tensor | None = None, relu: bool = False) -> Tensor:
        """The convolution of `(N, channels, H, W)`, plus `addend`; fastest if channels-last."""
        batch, channels, height, width = x.shape
        if channels != self.weight.shape[1]:  # the kernel trusts the shapes
            raise ValueError(f"The map has {channels} channels, not {self.weight.shape[1]}.")
        (pixels,) = as_arrays(x.permute(0, 2, 3, 1))
        out = torch.empty(batch, height, width, len(self.bias), dtype=torch.float32)
        added = pixels[:0]
        if addend is not None:
            (added,) = as_arrays(addend.permute(0, 2, 3, 1).expand_as(out))
        weights, least = self._cell_weights, 0.0 if relu else -np.inf
        with torch_threads() as threads:
            _convolve(threads, pixels, weights, self.bias, added, least, out.numpy())
        return out.permute(0, 3, 1, 2)


@njit(forceinline=True)
def _spread(source: np.ndarray, first: int, target: np.ndarray, to: int, step: int) -> None:
    """The input's transform along one axis, from six rows that follow each other."""
    d0, d1, d2 = get(source, first), get(source, first + 1), get(source, first + 2)
    d3, d4, d5 = get(source, first + 3), get(source, first + 4), get(source, first + 5)
    put(target, to, fma(d0, (_A * _B) ** 2, fma(d2, -(_A**2) - _B**2, d4)))
    put(target, to + 5 * step, fma(d1, (_A * _B) ** 2, fma(d3, -(_A**2) - _B**2, d5)))
    even, odd = fma(d2, -(_B**2), d4), fma(d1, -(_B**2), d3)
    put(target, to + step, fma(odd, _A, even))
    put(target, to + 2 * step, fma(odd, -_A, even))
    even, odd = fma(d2, -(_A**2), d4), fma(d1, -(_A**2), d3)
    put(target, to + 3 * step, fma(odd, _B, even))
    put(target, to + 4 * step, fma(odd, -_B, even))


@njit(forceinline=True)
def _gather(source: np.ndarray, first: int, target: np.ndarray, to: int, step: int) -> None:
    """The output's transform along one axis, from six rows that follow each other."""
    m1, m2 = get(source, first + 1), get(source, first + 2)
    m3, m4 = get(source, first + 3), get(source, first + 4)
    even_a, odd_a, even_b, odd_b = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    put(target, to, get(source, first) + even_a + even_b)
    put(target, to + step, fma(odd_a, _A, odd_b * _B))
    put(target, to + 2 * step, fma(even_a, _A**2, even_b * _B**2))
    put(target, to + 3 * step, fma(odd_a, _A**3, fma(odd_b, _B**3, get(source, first + 5))))


@njit(forceinline=True, error_model="numpy")
def _corner(patch: int, height: int, width: int) -> tuple[int, int, int]:
    """The sample, and the first row and column of the patch's outputs."""
    down, across = (height + _OUT - 1) // _OUT, (width + _OUT - 1) // _OUT
    return patch // (down * across), patch // across % down * _OUT, patch % across * _OUT


@uncounted
def _read_patch(x: np.ndarray, patch: int, cells: np.ndarray, slot: int, apart: int) -> None:
    keep_apart()
    _, height, width, channels = x.shape
    sample, top, left = _corner(patch, height, width)
    line, halfway = stack_tile(_IN), stack_tile(_CELLS)
    for c in range(0, channels, LANES):
        for i in range(_IN):
            for j in range(_IN):
                row, column = top + i - 1, left + j - 1
                if 0 <= row < height and 0 <= column < width:
                    put(line, j, load(x, (sample, row, column, c), LANES))
                else:
                    put(line, j, splat(0.0))
            _spread(line, 0, halfway, i, _IN)
        for j in range(_IN):
            _spread(halfway, j * _IN, cells, j * apart + c // LANES * _GROUP + slot, _IN * apart)


@uncounted
def _multiply(
    weights: np.ndarray, channels: int, count: int, cells: np.ndarray, apart: int,
    products: np.ndarray,
) -> None:  # fmt: skip
    """For one vector of output channels, sum each cell of each patch over the input channels."""
    keep_apart()
    sums = stack_tile(_AT_ONCE)
    for cell in range(_CELLS):
        for first in range(0, count, _AT_ONCE):
            for slot in range(_AT_ONCE):
                put(sums, slot, splat(0.0))
            for c in range(0, channels, LANES):
                start = (cell * apart + first) * LANES + c * _GROUP
                for lane in range(LANES):
                    weight = get(weights, cell * channels + c + lane)
                    for slot in range(_AT_ONCE):
                        value = cells[np.uint64(start + slot * LANES + lane)]
                        put(sums, slot, fma(weight, value, get(sums, slot)))
            for slot in range(_AT_ONCE):
                put(products, (first + slot) * _CELLS + cell, get(sums, slot))


@uncounted
def _write_patch(
    products: np.ndarray, slot: int, bias: np.ndarray, addend: np.ndarray, least: float,
    out: np.ndarray, patch: int, c: int,
) -> None:  # fmt: skip
    keep_apart()
    _, height, width, _ = out.shape
    sample, top, left = _corner(patch, height, width)
    line, halfway = stack_tile(_OUT), stack_tile(_CELLS)
    for i in range(_IN):
        _gather(products, slot * _CELLS + i * _IN, halfway, i, _IN)
    for j in range(min(_OUT, width - left)):
        _gather(halfway, j * _IN, line, 0, 1)
        for i in range(min(_OUT, height - top)):
            place = sample, top + i, left + j, c
            value = get(line, i) + load(bias, (c,), LANES)
            if len(addend):
                value = value + load(addend, place, LANES)
            store(out, place, LANES, if_less(value, least, least, value))


@kernel(parallel=True, nogil=True)
def _convolve(
    threads: int, x: np.ndarray, weights: np.ndarray, bias: np.ndarray, addend: np.ndarray,
    least: float, out: np.ndarray,
) -> None:  # fmt: skip
    batch, height, width, channels = x.shape
    patches = batch * ((height + _OUT - 1) // _OUT) * ((width + _OUT - 1) // _OUT)
    apart = channels // LANES * _GROUP + 1  # rows from cell to cell; odd, to use all cache sets
    for thread in prange(threads):
        cells, products = new_tile(_CELLS * apart), new_tile(_CELLS * _GROUP)
        stop = patches * np.int64(thread + 1) // threads
        for first in range(patches * np.int64(thread) // threads, stop, _GROUP):
            count = min(_GROUP, stop - first)
            for slot in range(count):
                _read_patch(x, first + slot, cells, slot, apart)
            for c in range(0, len(bias), LANES):
                _multiply(weights[c * _CELLS * channels :], channels, count, cells, apart, products)
                for slot in range(count):
                    _write_patch(products, slot, bias, addend, least, out, first + slot, c)
