"""Reads a raster's bands, and where it has no data, a window at a time."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError
from .grid import Window, ranges

_SAMPLED_SIDE = 512


@contextmanager
def open_raster(path: Path, drivers: Sequence[str] = ("GTiff",)) -> Iterator[Any]:
    """Open with rasterio. Only `drivers`, since some formats name other files to fetch."""
    import rasterio

    # A plain TIFF is as welcome as a georeferenced one.
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with naming_errors(path), rasterio.Env():
        raster = rasterio.io.DatasetReader(path.absolute(), driver=list(drivers))
    with raster, naming_errors(path):
        yield raster


@contextmanager
def naming_errors(path: object, failure: str = "can't be read as a raster") -> Iterator[None]:
    from rasterio._err import CPLE_BaseError
    from rasterio.errors import RasterioError

    try:
        yield
    except UnicodeError:
        raise InputError(f"{path} {failure}: GDAL needs a name in UTF-8.") from None
    except (RasterioError, CPLE_BaseError) as error:
        raise InputError(f"{path} {failure}: {error.__cause__ or error}") from None


def palette_of(raster: Any) -> np.ndarray | None:
    """The colour table of the first band, `(entries, 3)`, if it has one."""
    if raster.colorinterp[0].name != "palette":
        return None
    return np.array([colour[:3] for _, colour in sorted(raster.colormap(1).items())], np.uint8)


def has_internal_mask(raster: Any) -> bool:
    return [flag.name for flag in raster.mask_flag_enums[0]] == ["per_dataset"]


def is_transparency(band: np.ndarray) -> bool:
    """Whether a band is mostly fully on or off. GDAL tags near-infrared as alpha too."""
    if band.dtype not in (np.uint8, np.uint16):
        return False
    return bool(((band == 0) | (band == np.iinfo(band.dtype).max)).mean() > 0.95)


def present_bands(bands: Sequence[int], count: int, source: object) -> Sequence[int]:
    if count == 1 and len(bands) == 3 and max(bands) <= 3:  # a grey photo among colour ones
        return [1, 1, 1]
    if max(bands) > count:
        raise InputError(f"{source} has {count} band(s), but bands {list(bands)} are needed.")
    return bands


def sample_shape(height: int, width: int, side: int = _SAMPLED_SIDE) -> tuple[int, int]:
    """The same shape, made smaller if need be so that neither side exceeds `side`."""
    scale = min(1, side / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


class BandReader:
    """The `bands` of an open raster (from 1); or else all, but for an alpha band that is not needed
    to make up `band_count`."""

    def __init__(
        self, raster: Any, bands: Sequence[int] | None = None, band_count: int | None = None
    ) -> None:
        self.raster, last = raster, raster.count
        self.bands = list(present_bands(bands, last, raster.name) if bands else raster.indexes)
        self.palette = palette_of(raster)
        self.has_alpha = (
            raster.colorinterp[-1].name == "alpha"
            and not (last in bands if bands else band_count == last)
            and is_transparency(raster.read(last, out_shape=sample_shape(*raster.shape)))
        )
        if self.has_alpha:
            self.bands = [band for band in self.bands if band != last]

    def read(
        self, window: Window | None = None, shape: tuple[int, int] | None = None
    ) -> np.ndarray:
        """`(H, W, bands)`, thinned to `shape` if given; a masked array if any pixel has no data."""
        raster = self.raster
        part = {"window": window and ranges(window), "out_shape": shape}
        with naming_errors(raster.name):
            pixels = raster.read(self.bands, **part)
            missing = np.zeros(pixels.shape[1:], bool)
            if self.has_alpha:
                missing |= raster.read(raster.count, **part) == 0
            if has_internal_mask(raster):
                missing |= raster.read_masks(1, **part) == 0
        if raster.nodata is not None:
            # One band at 0 or 255 is a dark or bright pixel; one at -9999 is a gap.
            is_nodata = pixels == raster.nodata
            missing |= is_nodata.all(0) if raster.nodata in (0, 255) else is_nodata.any(0)
        pixels = np.stack(pixels, -1) if self.palette is None else self.palette[pixels[0]]
        return with_missing(pixels, missing)


def with_missing(pixels: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """`(H, W, bands)`, masked also where the `(H, W)` array `missing` says."""
    if not missing.any():
        return pixels
    return np.ma.array(pixels, mask=np.ma.getmaskarray(pixels) | missing[..., None])


def nearest_on(grid: Any, raster: Any) -> tuple[np.ndarray, np.ndarray]:
    """`raster` at the centres of `grid`'s pixels, `(H, W, bands)`, and where it does not reach."""
    from rasterio.warp import reproject

    own = type(grid).of(raster)
    if (own.crs is None) != (grid.crs is None):
        raise InputError(f"{raster.name} can't be aligned with the scene: only one has a CRS.")
    outside = np.ones((grid.height, grid.width), bool)
    values = np.zeros((raster.count, *outside.shape), raster.dtypes[0])
    with naming_errors(raster.name, "can't be aligned with the scene"):
        columns, rows = own.from_grid(grid, *grid.outline())
        rows, columns = (
            slice(*np.clip([np.floor(at.min()) - 1, np.ceil(at.max()) + 1], 0, side).astype(int))
            for at, side in ((rows, own.height), (columns, own.width))
        )
        if rows.start < rows.stop and columns.start < columns.stop:
            source = raster.read(window=ranges((rows, columns)))
            # Each source pixel's number is warped, so that no value is taken for nodata.
            numbers = np.arange(1, source[0].size + 1, dtype=np.float64).reshape(source.shape[1:])
            found, crs = np.zeros(outside.shape), grid.crs or "EPSG:3857"  # any, if both lack one
            reproject(
                numbers, found, src_transform=own.part((rows, columns)).transform,
                src_crs=own.crs or crs, dst_transform=grid.transform, dst_crs=crs,
            )  # fmt: skip
            outside = found == 0
            values = source.reshape(len(source), -1)[:, np.maximum(found.astype(np.int64) - 1, 0)]
    return values.transpose(1, 2, 0), outside
