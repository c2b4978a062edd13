"""Overlapping tiles, blended as they arrive so that no scene-sized sum is ever held."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np


class Axis(NamedTuple):
    """The tiles along one side of an image."""

    starts: list[int]
    tile: int
    weights: np.ndarray  # (tiles, tile); at each position, those of all tiles sum to one

    def spans(self) -> list[slice]:
        return [slice(start, start + self.tile) for start in self.starts]

    def reaching(self, span: slice) -> "Axis":
        """Those of the tiles that count somewhere within `span`."""
        kept = [
            index
            for index, (start, weights) in enumerate(zip(self.starts, self.weights, strict=True))
            if weights[max(span.start - start, 0) : max(span.stop - start, 0)].any()
        ]
        return Axis([self.starts[index] for index in kept], self.tile, self.weights[kept])


def usual_stride(tile: int) -> int:
    """Neighbours overlap by a quarter."""
    return max(tile * 3 // 4, 1)


@lru_cache(maxsize=16)  # a video asks for the same plan for every frame
def plan_axis(size: int, tile: int, stride: int) -> Axis:
    """Tiles `stride` apart, the last moved back to end at `size`.

    A network knows least at a tile's border, so the outer quarter of an overlap gets no weight.
    """
    tile, stride = min(tile, size), min(stride, tile)
    starts = [*range(0, size - tile, stride), size - tile]
    overlap = max(tile - stride, 0)
    margin = overlap // 4
    rising = np.clip(np.arange(1, tile + 1) - margin, 0, max(overlap - 2 * margin, 0) + 1)
    weights, total = np.zeros((len(starts), tile)), np.zeros(size)
    for index, start in enumerate(starts):
        # The image's own edge has no neighbour to give way to.
        ramps = (rising, start > 0), (rising[::-1], start + tile < size)
        sides = [ramp for ramp, has_neighbour in ramps if has_neighbour]
        weights[index] = np.min([np.full(tile, rising[-1]), *sides], 0)
        total[start : start + tile] += weights[index]
    for index, start in enumerate(starts):
        weights[index] /= total[start : start + tile]
    return Axis(starts, tile, weights.astype(np.float32))


def blend(
    rows: Axis,
    columns: Axis,
    tiles: Iterable[Any],
    convert: Callable[[np.ndarray], Any] = np.asarray,
) -> Iterator[tuple[int, int, Any]]:
    """Yield `(top, left, values)` for blocks that cover the image, as each becomes final.

    `tiles` are `(..., height, width)`, row by row, and only their overlaps are remembered. For
    tiles that are tensors, `convert` must turn the weights into tensors too.
    """
    tiles = iter(tiles)
    heights = np.diff(rows.starts, append=rows.starts[-1] + rows.tile).tolist()
    widths = np.diff(columns.starts, append=columns.starts[-1] + columns.tile).tolist()
    down, across = convert(rows.weights), convert(columns.weights)
    from_above: dict[int, Any] = {}
    for top, height, row_weights in zip(rows.starts, heights, down, strict=True):
        from_left = None
        for left, width, weights in zip(columns.starts, widths, across, strict=True):
            values = next(tiles) * weights
            if from_left is not None:
                values[..., : from_left.shape[-1]] += from_left
            values, from_left = values[..., :width] * row_weights[:, None], values[..., width:]
            if left in from_above:
                values[..., : from_above[left].shape[-2], :] += from_above[left]
            from_above[left] = 1 * values[..., height:, :]  # a copy, so that the tile can be freed
            yield top, left, values[..., :height, :]
