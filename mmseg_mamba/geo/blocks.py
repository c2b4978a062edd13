"""Cuts the ground into blocks, and assigns whole blocks to splits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .grid import Grid, Window

_THINNEST_TILE = 16


class Tile(NamedTuple):
    scene: int
    window: Window
    block: tuple[int, int, int]  # the scene whose pixels set it out, and its row and column there


def overlap(grid: Grid, other: Grid, gap: int) -> bool:
    if not (grid.is_placed and other.is_placed) or (grid.crs is None) != (other.crs is None):
        return False
    try:
        columns, rows = grid.from_grid(other, *other.outline())
    except Exception:  # too far away to exist in this CRS; rasterio's error types are private
        return False
    reach = (columns, grid.width), (rows, grid.height)
    return all(at.max() > -gap and at.min() < side + gap for at, side in reach)


def choose_anchors(grids: Sequence[Grid], gap: int) -> list[int]:
    """For each scene, the index of the first scene that it overlaps, directly or through others."""
    from scipy.sparse.csgraph import connected_components

    touching = [
        [i < j and overlap(a, b, gap) for j, b in enumerate(grids)] for i, a in enumerate(grids)
    ]
    groups = connected_components(np.array(touching), directed=False)[1].tolist()
    return [groups.index(group) for group in groups]


def cut_tiles(
    grids: Sequence[Grid], anchors: Sequence[int], size: int, per_block: int, gap: int
) -> list[Tile]:
    """Blocks of `per_block` x `per_block` tiles, `gap` pixels apart, so that no two blocks touch.

    Scenes of the same ground share their anchor's blocks: a place is in one block on every date.
    """
    side, tiles = size * per_block, []
    for scene, (grid, anchor) in enumerate(zip(grids, anchors, strict=True)):
        columns, rows = grids[anchor].from_grid(grid, *grid.outline())
        down, across = (
            range(int(at.min() // (side + gap)), int(at.max() // (side + gap)) + 1)
            for at in (rows, columns)
        )
        for row in down:
            for column in across:
                x = column * (side + gap) + side * np.array([0.0, 1, 1, 0])
                y = row * (side + gap) + side * np.array([0.0, 0, 1, 1])
                x, y = grid.from_grid(grids[anchor], x, y)
                tiles += [
                    Tile(scene, (own_rows, own_columns), (anchor, row, column))
                    for own_rows in _spans(y, grid.height, size)
                    for own_columns in _spans(x, grid.width, size)
                ]
    return tiles


def _spans(corners: np.ndarray, extent: int, size: int) -> list[slice]:
    """Tiles between the middle two corners, which lie inside the block even if it is turned."""
    start, stop = np.sort(corners)[1:3].round().clip(0, extent).astype(int).tolist()
    spans = (slice(first, min(first + size, stop)) for first in range(start, stop, size))
    return [span for span in spans if span.stop - span.start >= min(_THINNEST_TILE, size, extent)]


def assign_blocks(
    class_pixels: np.ndarray, shares: Sequence[float], seed: int
) -> np.ndarray | None:
    """A split for each row of `(blocks, classes)`, giving each split about its share of each class.

    None if some class can't be got into every split.
    """
    portions = class_pixels[:, class_pixels.any(0)] / class_pixels.sum(0)[class_pixels.any(0)]
    wanted = np.array(shares)[:, None] / sum(shares)
    random, best, least_error = np.random.default_rng(seed), None, np.inf
    for _ in range(max(2, 2000 // len(portions))):
        held, splits = np.zeros((len(shares), portions.shape[1])), np.zeros(len(portions), int)
        # Blocks that hold much of some class go first, while there is still room to balance them.
        for block in np.argsort(-portions.max(1) * random.uniform(0.2, 1, len(portions))):
            present = portions[block] > 0
            need = (1 - held / wanted) @ portions[block] + ((held == 0) & present).any(1)
            splits[block] = np.argmax(need + wanted[:, 0] * 1e-9)
            held[splits[block]] += portions[block]
        if (held > 0).all() and (error := np.abs(held / wanted - 1).sum()) < least_error:
            best, least_error = splits, error
    return best
