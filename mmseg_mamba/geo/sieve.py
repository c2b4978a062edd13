"""Removes specks and holes from a map that comes in strips, exactly as from the whole."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ..utils.labels import IGNORED


class _Pieces(NamedTuple):
    """The side-connected regions of one strip."""

    numbers: np.ndarray  # each pixel's piece
    classes: np.ndarray
    sizes: np.ndarray


def _pieces(strip: np.ndarray) -> _Pieces:
    numbers, classes = np.zeros(strip.shape, np.int32), list[int]()
    for value in np.flatnonzero(cv2.calcHist([strip], [0], None, [256], [0, 256])).tolist():
        inside = strip == value
        count, labels = cv2.connectedComponents(inside.view(np.uint8), connectivity=4)
        np.add(labels, len(classes) - 1, out=numbers, where=inside)
        classes += [value] * (count - 1)
    return _Pieces(numbers, np.array(classes, np.uint8), np.bincount(numbers.ravel()))


def sieved(strips: Callable[[], Iterable[np.ndarray]], smallest: int) -> Iterator[np.ndarray]:
    """Each region of under `smallest` pixels takes the class with which it shares most border.

    Classes go in turn and class 0 last: specks, then holes. Nodata neither gives nor takes.
    `strips()` yields the map from top to bottom, and is called twice.
    """
    classes, sizes, borders, first = [], [], [], 0
    row_above = None
    for strip in strips():
        pieces = _pieces(strip)
        numbers = pieces.numbers
        for one, other in (numbers[:, :-1], numbers[:, 1:]), (numbers[:-1], numbers[1:]):
            differ = one != other
            pairs = np.stack([one[differ], other[differ]])
            borders.append(first + pairs[:, pieces.sizes[pairs].min(0) < smallest].astype(np.int64))
        if row_above is not None:
            borders.append(np.stack([row_above, first + numbers[0].astype(np.int64)]))
        row_above = first + numbers[-1].astype(np.int64)
        classes.append(pieces.classes)
        sizes.append(pieces.sizes)
        first += len(pieces.classes)

    final = _recoloured(
        np.concatenate(classes), np.concatenate(sizes), np.hstack(borders), smallest
    )
    for strip in strips():
        pieces = _pieces(strip)
        yield final[pieces.numbers]
        final = final[len(pieces.classes) :]


def _recoloured(
    classes: np.ndarray, sizes: np.ndarray, borders: np.ndarray, smallest: int
) -> np.ndarray:
    """The pieces' final classes. `borders` has a pair of pieces for each pixel side they share."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    borders = borders[:, (classes[borders] != IGNORED).all(0)]
    for value in sorted(set(np.unique(classes).tolist()) - {IGNORED}, key=lambda v: (v == 0, v)):
        alike = np.equal(*classes[borders])
        links = coo_array(
            (np.ones(alike.sum(), bool), tuple(borders[:, alike])), (len(classes),) * 2
        )
        regions = connected_components(links, directed=False)[1]
        too_small = (classes == value) & (np.bincount(regions, sizes)[regions] < smallest)
        own, other = np.hstack([borders[:, ~alike], borders[::-1, ~alike]])
        own, other = own[too_small[own]], other[too_small[own]]
        keys, lengths = np.unique(regions[own] * np.int64(256) + classes[other], return_counts=True)
        keys = keys[np.lexsort((-lengths, keys // 256))]
        changed, longest = np.unique(keys // 256, return_index=True)
        by_region = np.full(len(classes), value, np.uint8)
        by_region[changed] = keys[longest] % 256
        classes = np.where(too_small, by_region[regions], classes)
    return classes
