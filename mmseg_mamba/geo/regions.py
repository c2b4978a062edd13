"""A mask's regions of one value, found from its rows' runs, which are far fewer than its pixels."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ..utils.runs import find_runs


class Regions(NamedTuple):
    values: np.ndarray
    pixels: np.ndarray
    boxes: np.ndarray  # left, top, and just past the right and the bottom
    run_bounds: np.ndarray  # flat indices: each run's first pixel, and at last the mask's size
    run_regions: np.ndarray

    def holding(self, places: np.ndarray) -> np.ndarray:
        """Whether each region has any of these pixels, given as sorted flat indices."""
        held = np.diff(np.searchsorted(places, self.run_bounds))
        return np.bincount(self.run_regions, held) > 0


def regions_of(mask: np.ndarray) -> Regions:
    """Find the 8-connected regions, in the order of their first pixels."""
    width = mask.shape[1]
    starts, lengths = find_runs(mask)
    bounds = np.append(starts, mask.size)
    rows, lefts = np.divmod(starts, width)
    values = mask[rows, lefts]

    # Of two runs that touch, the one that starts further right has the other's pixel diagonally
    # behind its first, or the other starts in the same column.
    pairs = []
    for down, back in (-1, 0), (-1, 1), (1, 1):
        runs = np.flatnonzero((rows + down >= 0) & (rows + down < len(mask)) & (lefts >= back))
        runs = runs[mask[rows[runs] + down, lefts[runs] - back] == values[runs]]
        others = np.searchsorted(bounds, bounds[runs] + down * width - back, "right") - 1
        pairs.append((runs, others))
    ends = np.concatenate(pairs, 1)
    links = coo_matrix((np.ones(ends.shape[1], bool), tuple(ends)), (len(values),) * 2)
    _, regions = connected_components(links, directed=False)

    by_region = np.argsort(regions, kind="stable")
    firsts = np.flatnonzero(np.diff(regions[by_region], prepend=-1))
    least = np.minimum.reduceat(np.column_stack([lefts, rows])[by_region], firsts)
    most = np.maximum.reduceat(np.column_stack([lefts + lengths, rows + 1])[by_region], firsts)
    pixels = np.add.reduceat(lengths[by_region], firsts)
    return Regions(values[by_region[firsts]], pixels, np.hstack([least, most]), bounds, regions)
