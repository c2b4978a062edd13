"""The Hilbert curve, generalised to any rectangle."""

from functools import cache

import numpy as np


def hilbert_indices(height: int, width: int) -> np.ndarray:
    """The row-major index of every cell, each one sharing a side with the one before."""
    # The curve ends in the corner beside its start. On a chessboard those two corners must differ
    # in colour when the cells are even in number, so it has to run along an even side if one is.
    along_width = width >= height if width % 2 == height % 2 else width % 2 == 0
    if along_width:
        columns, rows = _curve(width, height).T
    else:
        rows, columns = _curve(height, width).T
    _curve.cache_clear()
    return rows * width + columns


@cache  # a curve's pieces come in only a few sizes
def _curve(length: int, breadth: int) -> np.ndarray:
    """`(along, across)` of each cell, from `(0, 0)` to `(length - 1, 0)`."""
    if length == 1 or breadth == 1:
        return np.indices((length, breadth)).reshape(2, -1).T
    if 2 * length > 3 * breadth:
        near = _even_half(length)
        return np.concatenate(
            [_curve(near, breadth), np.add(_curve(length - near, breadth), (near, 0))]
        )
    # Out across the first half, all the way along the far strip, and back across the second half.
    depth, half = _even_half(breadth), length // 2
    out = _curve(depth, half)[:, ::-1]
    along = np.add(_curve(length, breadth - depth), (0, depth))
    back = np.subtract((length - 1, depth - 1), _curve(depth, length - half)[:, ::-1])
    return np.concatenate([out, along, back])


def _even_half(side: int) -> int:
    half = side // 2
    return half + half % 2 if side > 2 else half
