"""The winning class of bilinearly enlarged logits, on the CPU, without making those logits."""

import numpy as np
from numba import njit, prange
from torch import Tensor

from .numba_bridge import as_arrays, torch_threads


def _sources(size: int, source: int, align_corners: bool) -> tuple[np.ndarray, np.ndarray]:
    """As torch samples: each output position's first source cell, and the next one's weight."""
    steps = np.arange(size, dtype=np.float32)
    if align_corners:
        places = steps * np.float32((source - 1) / max(size - 1, 1))
    else:
        places = np.maximum((steps + 0.5) * np.float32(source / size) - 0.5, 0)
    cells = np.minimum(places.astype(np.int64), source - 1)
    return cells, (places - cells).astype(np.float32)


@njit(forceinline=True)
def _winner(
    above: np.ndarray,
    below: np.ndarray,
    left: int,
    right: int,
    across: float,
    down: float,
    limit: float,
) -> int:
    """The class at a point between two rows of logits, each `(width, classes)`."""
    classes = above.shape[1]
    best, winner = limit if classes == 1 else -np.inf, 0
    for label in range(classes):
        upper = above[left, label] + across * (above[right, label] - above[left, label])
        lower = below[left, label] + across * (below[right, label] - below[left, label])
        value = upper + down * (lower - upper)
        if value > best:
            best, winner = value, 1 if classes == 1 else label
    return winner


@njit(parallel=True, nogil=True, cache=True)
def _choose(
    logits: np.ndarray, limit: float, rows: np.ndarray, row_weights: np.ndarray,
    column_starts: np.ndarray, column_weights: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    height, width, _ = logits.shape
    winners = np.empty((height, width), np.uint8)
    for row in prange(height):
        own = logits[row]
        for column in range(width):
            winners[row, column] = _winner(own, own, column, column, 0.0, 0.0, limit)

    for y in prange(len(out)):
        top, bottom = rows[y], min(rows[y] + 1, height - 1)
        above, below, line = logits[top], logits[bottom], out[y]
        for left in range(width):
            right, corner = min(left + 1, width - 1), winners[top, left]
            # A class that wins at four corners wins everywhere between them.
            agreed = (
                corner == winners[top, right] == winners[bottom, left] == winners[bottom, right]
            )
            for x in range(column_starts[left], column_starts[left + 1]):
                if agreed:
                    line[x] = corner
                else:
                    line[x] = _winner(
                        above, below, left, right, column_weights[x], row_weights[y], limit
                    )


def enlarged_argmax(
    logits: Tensor, size: tuple[int, ...], align_corners: bool, limit: float
) -> np.ndarray:
    """uint8 `size` from `(classes, h, w)`. A single channel gives 1 where it exceeds `limit`."""
    rows, row_weights = _sources(size[0], logits.shape[1], align_corners)
    columns, column_weights = _sources(size[1], logits.shape[2], align_corners)
    column_starts = np.searchsorted(columns, np.arange(logits.shape[2] + 1))
    (by_pixel,), out = as_arrays(logits.permute(1, 2, 0)), np.empty(size, np.uint8)
    with torch_threads():
        _choose(by_pixel, limit, rows, row_weights, column_starts, column_weights, out)
    return out
