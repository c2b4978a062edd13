"""Writes a tile of a scene as a GeoTIFF that says all that the scene said of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...geo.grid import Grid, Window
from ...geo.maps import place
from ...geo.scaling import scaling_of
from ...geo.source import EXACT_MASK_TAG, SceneSource
from ...geo.stacks import SENSOR_TAG
from ...utils.labels import IGNORED


@contextmanager
def _writing(path: Path, grid: Grid, bands: np.ndarray, **profile: Any) -> Iterator[Any]:
    """Encoded in memory, since GDAL only logs a full disk."""
    import rasterio

    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.MemoryFile() as memory:
        with memory.open(
            "GTiff", grid.width, grid.height, len(bands), dtype=bands.dtype, compress="deflate",
            zlevel=1, alpha="unspecified", **profile,
        ) as raster:  # fmt: skip
            place(raster, grid)
            yield raster
            raster.write(bands)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(memory.read())


def image_writer(path: Path, source: SceneSource, window: Window) -> Callable[[], None]:
    """Read the stored values of the source's bands, and return a call that any thread may make.

    Every gap, however it was marked, is in the tile's mask.
    """
    stored, missing = source.read_stored(window)
    nodata = {str(source.nodata[band]): source.nodata[band] for band in source.bands}
    # A tile's 8-bit nodata value would take dark pixels for gaps, if it has only some of the bands.
    is_kept = len(nodata) == 1 and source.request.nodata is None
    is_kept &= stored.dtype != np.uint8 or source.bands == source.data_bands
    profile = {"nodata": nodata.popitem()[1] if is_kept else None}
    scaling = [scaling_of(source.raster, band) for band in source.bands] if source.scaling else []
    colours = None if source.palette is None else source.raster.colormap(1)

    def write() -> None:
        with _writing(path, source.grid.part(window), stored, **profile) as tile:
            tile.update_tags(**{EXACT_MASK_TAG: "yes"})
            if source.names:
                tile.descriptions = source.names.names
                tile.update_tags(**{SENSOR_TAG: source.names.sensor or ""})
            if scaling:
                tile.scales, tile.offsets = zip(*scaling, strict=True)
            if colours:
                tile.write_colormap(1, colours)
            if missing.any():
                tile.write_mask(~missing)

    return write


def write_mask(path: Path, grid: Grid, ids: np.ndarray) -> None:
    with _writing(path, grid, ids[None], nodata=IGNORED):
        pass
