"""Deformable sampling on CPU, a vector of channels at a time."""

import math

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from ..cpu.numba_bridge import as_arrays, kernel, torch_threads
from ..cpu.simd import LANES, Vector, fma, load, splat, store, total

Cell = tuple[int, int, int, int]  # row, column, group, first channel


@njit(forceinline=True)
def _split(offset: float, base: int, size: int) -> tuple[int, float]:
    """The cell before `base + offset`, and how far past it that is. Far outside stays outside."""
    whole = math.floor(offset) if abs(offset) < size + 2 else size + 2
    return base + whole, offset - np.floor(offset)


@njit(forceinline=True)
def _lanes(image: np.ndarray, cell: Cell) -> int:
    """How many channels to move at `cell`: none outside the map."""
    height, width, _, channels = image.shape
    inside = (cell[0] >= 0) & (cell[0] < height) & (cell[1] >= 0) & (cell[1] < width)
    return channels - cell[3] if inside else 0


@njit(forceinline=True)
def _read(image: np.ndarray, cell: Cell) -> Vector:
    return load(image, cell, _lanes(image, cell))


@njit(forceinline=True)
def _add(image: np.ndarray, cell: Cell, vector: Vector) -> None:
    store(image, cell, _lanes(image, cell), _read(image, cell) + vector)


@njit(forceinline=True)
def _corners(
    image: np.ndarray, points: np.ndarray, cell: Cell, k: int
) -> tuple[tuple[Cell, Cell, Cell, Cell], float, float]:
    """The four cells around point `k` of `cell`, row by row, and its place between them."""
    row, column, group, c = cell
    x, across = _split(points[row, column, group, k, 0], column + k % 3 - 1, image.shape[1])
    y, down = _split(points[row, column, group, k, 1], row + k // 3 - 1, image.shape[0])
    cells = (y, x, group, c), (y, x + 1, group, c), (y + 1, x, group, c), (y + 1, x + 1, group, c)
    return cells, across, down


@njit(forceinline=True)
def _between(image: np.ndarray, left: Cell, right: Cell, across: float) -> tuple[Vector, Vector]:
    """The value between two cells, and its slope."""
    first = _read(image, left)
    slope = _read(image, right) - first
    return fma(slope, across, first), slope


@kernel(parallel=True, nogil=True, error_model="numpy")
def _forward(features: np.ndarray, all_points: np.ndarray, out: np.ndarray) -> None:
    batch, height, width, groups, channels = features.shape
    for job in prange(batch * height):
        n, row = divmod(np.int64(job), height)
        image, points, result = features[n], all_points[n], out[n]
        for column in range(width):
            for group in range(groups):
                for c in range(0, channels, LANES):
                    cell, summed = (row, column, group, c), splat(0.0)
                    for k in range(9):
                        cells, across, down = _corners(image, points, cell, k)
                        upper, _ = _between(image, cells[0], cells[1], across)
                        lower, _ = _between(image, cells[2], cells[3], across)
                        mask = points[row, column, group, k, 2]
                        summed = fma(fma(lower - upper, down, upper), mask, summed)
                    store(result, cell, channels - c, summed)


@njit(forceinline=True)
def _cell_gradients(
    image: np.ndarray, points: np.ndarray, cell: Cell, grad: Vector, dimage: np.ndarray,
    dpoints: np.ndarray,
) -> None:  # fmt: skip
    row, column, group, _ = cell
    for k in range(9):
        cells, across, down = _corners(image, points, cell, k)
        upper, upper_slope = _between(image, cells[0], cells[1], across)
        lower, lower_slope = _between(image, cells[2], cells[3], across)
        masked = grad * points[row, column, group, k, 2]
        slope = fma(lower_slope - upper_slope, down, upper_slope)
        dpoints[row, column, group, k, 0] += total(masked * slope)
        dpoints[row, column, group, k, 1] += total(masked * (lower - upper))
        dpoints[row, column, group, k, 2] += total(grad * fma(lower - upper, down, upper))
        below = masked * down
        above = masked - below
        _add(dimage, cells[0], above - above * across)
        _add(dimage, cells[1], above * across)
        _add(dimage, cells[2], below - below * across)
        _add(dimage, cells[3], below * across)


@kernel(parallel=True, nogil=True, error_model="numpy")
def _backward(
    features: np.ndarray, all_points: np.ndarray, grads: np.ndarray, dfeatures: np.ndarray,
    all_dpoints: np.ndarray,
) -> None:  # fmt: skip
    batch, height, width, groups, channels = features.shape
    # A point can lie anywhere in its map, so only whole maps are safe to share out.
    for job in prange(batch * groups):
        n, group = divmod(np.int64(job), groups)
        image, points, grad = features[n], all_points[n], grads[n]
        dimage, dpoints = dfeatures[n], all_dpoints[n]
        for row in range(height):
            for column in range(width):
                for c in range(0, channels, LANES):
                    cell = (row, column, group, c)
                    _cell_gradients(image, points, cell, _read(grad, cell), dimage, dpoints)


def forward(features: Tensor, points: Tensor) -> Tensor:
    out = torch.empty_like(features, dtype=torch.float32)
    with torch_threads():
        _forward(*as_arrays(features, points, out))
    return out


def backward(features: Tensor, points: Tensor, grad: Tensor) -> list[Tensor]:
    gradients = [torch.zeros_like(like, dtype=torch.float32) for like in (features, points)]
    with torch_threads():
        _backward(*as_arrays(features, points, grad, *gradients))
    return gradients
