"""Reads a picture with all its bands, at their full range."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..errors import InputError
from .image_files import is_tiff, open_photo, open_raster


class Grid(NamedTuple):
    """Where a raster lies, in rasterio's types."""

    crs: Any
    transform: Any

    def pixel_size(self) -> float | None:
        """A pixel's side in the projection's metres, if there is a projection."""
        if self.crs is None or not self.crs.is_projected:
            return None
        return abs(self.transform.determinant) ** 0.5 * self.crs.linear_units_factor[1]


class Picture(NamedTuple):
    pixels: np.ndarray  # (H, W, bands), RGB order; uint8, or float32 with NaN where data is missing
    pixel_type: str  # how the source stored them; see `pixel_type_of`
    grid: Grid | None = None

    def missing(self) -> np.ndarray | None:
        """`(H, W)`, true where there is no data; None if that can't be."""
        return None if self.pixels.dtype == np.uint8 else np.isnan(self.pixels[..., 0])


def pixel_type_of(dtype: np.dtype) -> str:
    """Types whose values are on comparable scales share a name."""
    if dtype == np.uint8:
        return "8-bit"
    return "floating-point" if dtype.kind == "f" else "16-bit or wider integer"


def read_picture(
    path: Path, bands: Sequence[int] | None = None, band_count: int | None = None
) -> Picture:
    """Read the `bands` given (from 1), or else all but alpha; as `band_count` bands if given."""
    if is_tiff(path):
        with open_raster(path) as raster:
            return _from_raster(raster, path, bands, band_count)

    with open_photo(path):
        # OpenCV, because Pillow cuts 16-bit colour to 8. These flags also follow EXIF's rotation.
        fourth_wanted = band_count == 4 if bands is None else 4 in bands
        flags = cv2.IMREAD_UNCHANGED if fourth_wanted else cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if pixels is None:
        raise InputError(f"{path} is cut off or damaged.")
    if pixels.ndim == 3:
        to_rgb = cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
        pixels = cv2.cvtColor(pixels, to_rgb)
    return picture_from_array(pixels, path, bands, band_count)


def picture_from_array(
    pixels: np.ndarray,
    source: object,
    bands: Sequence[int] | None = None,
    band_count: int | None = None,
) -> Picture:
    """Treat `(H, W[, bands])` as a file's content. Masked and non-finite pixels are missing."""
    if pixels.ndim not in (2, 3) or pixels.size == 0 or pixels.dtype.kind not in "uif":
        raise InputError(
            f"{source} must be H x W x bands of numbers, not {pixels.dtype} {pixels.shape}."
        )
    pixels = pixels if pixels.ndim == 3 else pixels[..., None]
    if bands is not None:
        pixels = pixels[..., [band - 1 for band in _present(bands, pixels.shape[2], source)]]
    if band_count not in (None, pixels.shape[2]):
        pixels = _as_band_count(pixels, band_count, source)

    pixel_type, masked = pixel_type_of(pixels.dtype), np.ma.getmask(pixels)
    values = np.ma.getdata(pixels)
    if values.dtype == np.uint8 and not masked.any():
        return Picture(np.ascontiguousarray(values), pixel_type)
    floats = values.astype(np.float32, order="C")
    if masked.any() or (values.dtype.kind == "f" and not np.isfinite(floats).all()):
        floats[(masked | ~np.isfinite(floats)).any(2)] = np.nan
    return Picture(floats, pixel_type)


def _present(bands: Sequence[int], count: int, source: object) -> Sequence[int]:
    if count == 1 and len(bands) == 3 and max(bands) <= 3:  # a grey photo among colour ones
        return [1, 1, 1]
    if max(bands) > count:
        raise InputError(f"{source} has {count} band(s), but bands {list(bands)} are needed.")
    return bands


def _as_band_count(pixels: np.ndarray, wanted: int | None, source: object) -> np.ndarray:
    count = pixels.shape[2]
    if (count, wanted) == (1, 3):
        return pixels.repeat(3, 2)
    if (count, wanted) == (3, 1) and (pixels == pixels[..., :1]).all():
        return pixels[..., :1]
    if (count, wanted) == (4, 3) and _is_transparency(pixels[..., 3]):
        return pixels[..., :3]
    hint = " Choose some with --bands, or 'bands' in dataset.yaml." * (count > (wanted or 0))
    raise InputError(f"{source} has {count} band(s), not {wanted}.{hint}")


def _is_transparency(band: np.ndarray) -> bool:
    """GDAL tags a fourth 8-bit band as alpha, near-infrared too. Real alpha is on or off."""
    if band.dtype not in (np.uint8, np.uint16):
        return False
    return bool(((band == 0) | (band == np.iinfo(band.dtype).max)).mean() > 0.95)


def _from_raster(
    raster: Any, path: Path, bands: Sequence[int] | None, band_count: int | None
) -> Picture:
    kinds = [kind.name for kind in raster.colorinterp]
    chosen = list(raster.indexes if bands is None else _present(bands, raster.count, path))
    missing = np.zeros(raster.shape, bool)
    data_wanted = band_count == raster.count if bands is None else raster.count in bands
    if kinds[-1] == "alpha" and not data_wanted:
        alpha = raster.read(raster.count)
        if _is_transparency(alpha):
            missing = alpha == 0
            chosen = [band for band in chosen if band != raster.count]

    pixels = raster.read(chosen)
    if raster.nodata is not None:
        # One band at 0 or 255 is a dark or bright pixel; one at -9999 is a gap.
        is_nodata = pixels == raster.nodata
        missing |= is_nodata.all(0) if raster.nodata in (0, 255) else is_nodata.any(0)
    if [flag.name for flag in raster.mask_flag_enums[0]] == ["per_dataset"]:
        missing |= raster.read_masks(1) == 0

    pixels = pixels.transpose(1, 2, 0)
    if kinds[0] == "palette":
        pixels = raster_palette(raster)[pixels[..., 0]]
    if missing.any():
        pixels = np.ma.array(pixels, mask=np.broadcast_to(missing[..., None], pixels.shape))
    placed = raster.crs is not None or not raster.transform.is_identity
    grid = Grid(raster.crs, raster.transform) if placed else None
    return picture_from_array(pixels, path, None, band_count)._replace(grid=grid)


def raster_palette(raster: Any) -> np.ndarray:
    """The colour table of a raster's first band, `(entries, 3)`."""
    return np.array([colour[:3] for _, colour in sorted(raster.colormap(1).items())], np.uint8)
