"""One-band uint8 maps on disk: written in strips, measured and made Cloud-Optimised."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError
from ..utils.labels import IGNORED
from ..utils.runs import find_runs
from .grid import Grid, Window, ranges
from .rasters import naming_errors, open_raster

_STRIP = 256
_AREA_CELL = 64  # a row's pixels are taken to be equally large over this many columns
_WORKING_FORMAT = {"driver": "GTiff", "dtype": "uint8", "blockysize": 16, "bigtiff": "if_safer"}


def _not_written(path: Path) -> InputError:
    return InputError(f"Writing in {path.parent} failed. Is the disk full?")


def strips(raster: Any) -> Iterator[tuple[Window, np.ndarray]]:
    for window in Grid.of(raster).windows(_STRIP, raster.width):
        yield window, raster.read(1, window=ranges(window))


def _checksum(path: Path) -> int:
    """A checksum of the pixels as they read back, since GDAL can fail to write without raising."""
    checksum = 0
    try:
        with open_raster(path) as raster:
            for _, strip in strips(raster):
                checksum = zlib.crc32(strip.data, checksum)
    except InputError:
        raise _not_written(path) from None
    return checksum


class MapWriter:
    """Takes a map's blocks row by row, and writes it, unplaced, as a working file."""

    def __init__(self, raster: Any) -> None:
        self.raster, self.checksum = raster, 0

    def add(self, top: int, left: int, block: np.ndarray) -> None:
        if left == 0:
            self.strip = np.empty((len(block), self.raster.width), np.uint8)
        self.strip[:, left : left + block.shape[1]] = block
        if left + block.shape[1] == self.raster.width:
            self.raster.write(
                self.strip, 1, window=((top, top + len(block)), (0, self.raster.width))
            )
            self.checksum = zlib.crc32(self.strip.data, self.checksum)


@contextmanager
def writing_map(path: Path, height: int, width: int) -> Iterator[MapWriter]:
    import rasterio

    with (
        naming_errors(path.parent, "can't be written to"),
        rasterio.open(path, "w", height=height, width=width, count=1, **_WORKING_FORMAT) as raster,
    ):
        writer = MapWriter(raster)
        yield writer
    if _checksum(path) != writer.checksum:
        raise _not_written(path)


def gaps_in(ids: np.ndarray, nodata: float | None, classes: int) -> np.ndarray:
    """Where a map has no data. Some tools tag 0 as nodata for display; a class id is no gap."""
    return ids == IGNORED if (nodata or 0) < classes else (ids == IGNORED) | (ids == nodata)


def class_totals(
    ids: np.ndarray, grid: Grid, window: Window, counted: np.ndarray | None = None
) -> np.ndarray:
    """`(2, 256)`: the `counted` pixels of each value, and their square metres (0 if unknown)."""
    if counted is not None:
        ids = np.where(counted, ids, np.uint16(256))
    height, width = ids.shape
    starts = np.arange(0, width, _AREA_CELL)
    areas = np.zeros((height, len(starts)))
    if not grid.why_no_area:
        centres = (starts + np.minimum(starts + _AREA_CELL, width)) / 2 + window[1].start
        areas = grid.pixel_areas(np.arange(height) + window[0].start + 0.5, centres, lattice=True)
    first, lengths = find_runs(ids, breaks=starts)
    values = ids.ravel()[first]
    covered = lengths * areas[first // width, first % width // _AREA_CELL]
    return np.array([np.bincount(values, each, 256)[:256] for each in (lengths, covered)])


def place(raster: Any, grid: Grid) -> None:
    for name, value in grid.placement().items():
        setattr(raster, name, value)


def publish(
    path: Path, target: Path, grid: Grid, colours: np.ndarray | None, tags: Mapping[str, str]
) -> None:
    """Copy a working file to a compressed Cloud-Optimised GeoTIFF, placed on `grid`."""
    import rasterio
    import rasterio.shutil

    expected = _checksum(path)
    with naming_errors(target.parent, "can't be written to"):
        with rasterio.open(path, "r+") as raster:
            raster.nodata = IGNORED
            raster.update_tags(**tags)
            place(raster, grid)
            if colours is not None:
                raster.write_colormap(1, dict(enumerate(map(tuple, colours.tolist()))))
        options = {
            "compress": "deflate",
            "level": 3,
            "resampling": "nearest",
            "bigtiff": "if_safer",
        }
        rasterio.shutil.copy(path, target, driver="COG", **options)
    if _checksum(target) != expected:
        raise _not_written(target)
