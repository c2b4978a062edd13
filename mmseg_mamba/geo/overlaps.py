"""Finds the ground that several maps show, so that it can be counted once."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ..utils.labels import IGNORED
from .grid import Grid, Window, ranges, reproject
from .maps import class_totals, gaps_in
from .rasters import nearest_on, open_raster

_BLOCK = 2048


def _footprint(grid: Grid) -> tuple[float, float, float, float]:
    """Its bounds: in degrees, if it has a CRS that is tied to the Earth."""
    x, y = grid.to_world(*grid.outline())
    if not grid.why_no_area:
        x, y = reproject(grid.crs, "EPSG:4326", x, y)
        if np.ptp(x) > 180:  # across the date line, or around a pole
            x = np.array([-180, 180])
    return x.min(), y.min(), x.max(), y.max()


class Overlaps:
    """Maps of `classes` class ids. Ground belongs to the first that has data for it.

    Two maps that are `apart` by their indices never share ground, as when they are of two dates.
    """

    def __init__(
        self, maps: Sequence[Path], classes: int, apart: Callable[[int, int], bool] | None = None
    ) -> None:
        import shapely

        self.maps, self.classes, self.grids = maps, classes, []
        for path in maps:
            with open_raster(path) as raster:
                self.grids.append(Grid.of(raster))
        boxes = [shapely.box(*_footprint(g)) if g.is_placed else None for g in self.grids]
        self.neighbours: list[list[int]] = [[] for _ in maps]
        for i, j in shapely.STRtree(boxes).query(boxes).T.tolist():
            own, other = self.grids[i], self.grids[j]
            is_comparable = own.crs == other.crs or not (own.why_no_area or other.why_no_area)
            if i != j and is_comparable and not (apart and own == other and apart(i, j)):
                self.neighbours[i].append(j)

    def repeated(self, index: int, window: Window, gaps: np.ndarray) -> np.ndarray:
        """Where, in that window of a map with these `gaps`, another map counts the ground."""
        part, repeated = self.grids[index].part(window), np.zeros(gaps.shape, bool)
        for other in (other for other in self.neighbours[index] if other < index or gaps.any()):
            with open_raster(self.maps[other]) as raster:
                ids, outside = nearest_on(part, raster)
                has_data = ~gaps_in(ids.filled(IGNORED)[..., 0], raster.nodata, self.classes)
            repeated |= ~outside & (has_data | gaps if other < index else has_data & gaps)
        return repeated

    def repeated_totals(self, index: int) -> np.ndarray:
        """`class_totals` of the pixels of one of our own maps that are `repeated`."""
        totals, grid = np.zeros((2, 256)), self.grids[index]
        for window in grid.windows(_BLOCK, _BLOCK) if self.neighbours[index] else ():
            with open_raster(self.maps[index]) as raster:
                ids = raster.read(1, window=ranges(window))
            if (repeated := self.repeated(index, window, ids == IGNORED)).any():
                totals += class_totals(ids, grid, window, repeated)
        return totals
