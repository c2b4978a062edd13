"""Writes a tile of a scene as a GeoTIFF that says all that the scene said of it."""

from collections.abc import Iterator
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


def write_image(path: Path, source: SceneSource, window: Window) -> None:
    """The stored values of the source's bands. Every gap, however it was marked, is in the mask."""
    stored, missing = source.read_stored(window)
    nodata = {str(source.nodata[band]): source.nodata[band] for band in source.bands}
    # A tile's 8-bit nodata value would take dark pixels for gaps, if it has only some of the bands.
    is_kept = len(nodata) == 1 and source.request.nodata is None
    is_kept &= stored.dtype != np.uint8 or source.bands == source.data_bands
    profile = {"nodata": nodata.popitem()[1] if is_kept else None}
    with _writing(path, source.grid.part(window), stored, **profile) as tile:
        tile.update_tags(**{EXACT_MASK_TAG: "yes"})
        if source.names:
            tile.descriptions = source.names.names
            tile.update_tags(**{SENSOR_TAG: source.names.sensor or ""})
        if source.scaling:
            scaling = [scaling_of(source.raster, band) for band in source.bands]
            tile.scales, tile.offsets = zip(*scaling, strict=True)
        if source.palette is not None:
            tile.write_colormap(1, source.raster.colormap(1))
        if missing.any():
            tile.write_mask(~missing)


def write_mask(path: Path, grid: Grid, ids: np.ndarray) -> None:
    with _writing(path, grid, ids[None], nodata=IGNORED):
        pass
