"""The winning class of bilinearly upsampled logits, on the CPU, without making those logits."""

from functools import lru_cache

import numpy as np
from numba import njit, prange
from torch import Tensor

from .numba_bridge import as_arrays, kernel, torch_threads


@lru_cache(maxsize=16)
def _sources(size: int, source: int, align_corners: bool) -> tuple[np.ndarray, np.ndarray]:
    """As torch samples: where each source cell's outputs start, and the next one's weights."""
    steps = np.arange(size, dtype=np.float32)
    if align_corners:
        places = steps * np.float32((source - 1) / max(size - 1, 1))
    else:
        places = np.maximum((steps + 0.5) * np.float32(source / size) - 0.5, 0)
    cells = np.minimum(places.astype(np.int64), source - 1)
    return np.searchsorted(cells, np.arange(source + 1)), (places - cells).astype(np.float32)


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


@kernel(parallel=True, nogil=True)
def _choose(
    logits: np.ndarray, limit: float, row_starts: np.ndarray, row_weights: np.ndarray,
    column_starts: np.ndarray, column_weights: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    height, width, _ = logits.shape
    winners = np.empty((height, width), np.uint8)
    for row in prange(height):
        own = logits[row]
        for column in range(width):
            winners[row, column] = _winner(own, own, column, column, 0.0, 0.0, limit)

    for top in prange(height):
        bottom = min(np.int64(top) + 1, height - 1)
        above, below, left = logits[top], logits[bottom], 0
        while left < width:
            # A class that wins at four corners wins everywhere between them.
            corner, right = winners[top, left], left
            while right < width and winners[top, right] == corner == winners[bottom, right]:
                right += 1
            agreed = width if right == width else max(right - 1, left)
            stop = min(agreed + 1, width)
            for y in range(row_starts[top], row_starts[top + 1]):
                line = out[y]
                for x in range(column_starts[left], column_starts[agreed]):
                    line[np.uint64(x)] = corner
                for x in range(column_starts[agreed], column_starts[stop]):
                    line[x] = _winner(
                        above, below, agreed, min(stop, width - 1), column_weights[x],
                        row_weights[y], limit,
                    )  # fmt: skip
            left = stop


def upsample_argmax(
    logits: Tensor, size: tuple[int, ...], align_corners: bool, limit: float
) -> np.ndarray:
    """uint8 `size` from `(classes, h, w)`. A single channel gives 1 where it exceeds `limit`."""
    rows, columns = (_sources(size[i], logits.shape[i + 1], align_corners) for i in (0, 1))
    (by_pixel,), out = as_arrays(logits.permute(1, 2, 0)), np.empty(size, np.uint8)
    with torch_threads():
        _choose(by_pixel, limit, *rows, *columns, out)
    return out
