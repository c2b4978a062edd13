"""Reads an image with all its bands, at their full range."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ..geo.bands import ALL_BANDS, BandRequest, band_numbers
from ..geo.grid import Grid, Window
from ..geo.missing import at_nodata, is_transparency
from ..geo.source import Encoding, SceneSource, open_source
from ..utils.errors import InputError
from ..utils.jpeg import decode_jpeg
from .image_files import (
    JPEG_FORMATS,
    check_size,
    embedded_photo,
    is_raster,
    open_photo,
    orientation_of,
)

# The axes to flip for each EXIF orientation; from 5 on, once the two are swapped.
_FLIPS = {1: (), 2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}


_MOST_BANDS = 16  # of an array that is taken to have them first
EIGHT_BIT, INTEGER, FLOATING = "8-bit", "16-bit or wider integer", "floating-point"


class LoadedImage(NamedTuple):
    pixels: np.ndarray  # (H, W, bands), RGB order; uint8, or float32 with NaN where data is missing
    pixel_type: str  # how the source stored them; see `pixel_type_of`
    grid: Grid | None = None
    turned: bool = False  # by its EXIF tag
    encoding: Encoding | None = None  # of a raster

    def crop(self, window: Window) -> "LoadedImage":
        return LoadedImage(self.pixels[window], self.pixel_type)

    def missing(self) -> np.ndarray | None:
        """A `(H, W)` array that is true where there is no data; None for uint8, which has no
        gaps."""
        return None if self.pixels.dtype == np.uint8 else np.isnan(self.pixels[..., 0])


def pixel_type_of(dtype: np.dtype) -> str:
    """The name of a pixel type. Types whose values are on comparable scales share one."""
    if dtype == np.uint8:
        return EIGHT_BIT
    return FLOATING if dtype.kind == "f" else INTEGER


def read_image(path: Path, request: BandRequest = ALL_BANDS) -> LoadedImage:
    if is_raster(path):
        with open_source(path, request) as source:
            check_size(source.raster, path)
            return image_of_source(source)._replace(grid=source.grid)

    embedded = embedded_photo(path)
    with open_photo(path, embedded) as photo:
        orientation = orientation_of(photo)
        pixels = _decode(
            path,
            embedded or path.read_bytes(),
            photo,
            4 in request.bands if request.bands else request.band_count == 4,
        )
    pixels = np.flip(pixels.swapaxes(0, 1) if orientation > 4 else pixels, _FLIPS[orientation])
    return image_from_array(pixels, path, request)._replace(turned=orientation != 1)


def image_of_source(
    source: SceneSource, window: Window | None = None, shape: tuple[int, int] | None = None
) -> LoadedImage:
    """Read a window, or the whole scene; thinned to `shape` if that is given."""
    request, encoding = source.request, source.encoding
    pixels = source.read(window, shape)
    try:
        image = image_from_array(pixels, source.path, BandRequest(band_count=request.band_count))
    except InputError as error:
        named = f" Its bands are {', '.join(encoding.names.names)}." if encoding.names else ""
        raise InputError(f"{error}{named}") from None
    if pixel_type_of(source.dtype) == INTEGER:  # scaling makes floats of them, on the same scale
        image = image._replace(pixel_type=INTEGER)
    return image._replace(encoding=encoding)


def _decode(path: Path, content: bytes, photo: Image.Image, with_fourth_band: bool) -> np.ndarray:
    """Decode to RGB, without turning. Not with Pillow, which cuts 16-bit colour to 8."""
    if photo.format in JPEG_FORMATS:
        decoded = decode_jpeg(path, content, "GRAY" if photo.mode == "L" else "RGB")
        if decoded is not None and photo.mode != "CMYK":
            return decoded
    without_alpha = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    flags = cv2.IMREAD_UNCHANGED if with_fourth_band else without_alpha
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if pixels is None:
        raise InputError(f"{path} is cut off or damaged.")
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def image_from_array(
    pixels: np.ndarray,
    source: object,
    request: BandRequest = ALL_BANDS,
) -> LoadedImage:
    """Treat `(H, W[, bands])` as a file's content. Masked and non-finite pixels are missing."""
    if pixels.ndim not in (2, 3) or pixels.size == 0 or pixels.dtype.kind not in "uif":
        raise InputError(
            f"{source} must be H x W x bands of numbers, not {pixels.dtype} {pixels.shape}."
        )
    pixels = pixels if pixels.ndim == 3 else pixels[..., None]
    if (
        request.band_count
        and len(pixels) <= _MOST_BANDS < pixels.shape[2] != request.band_count
        and not isinstance(source, Path)
    ):
        raise InputError(
            f"{source} is {pixels.shape}, and so seems to have its bands first. They must be last: "
            "use numpy.moveaxis(array, 0, -1), or give the open rasterio dataset itself."
        )
    if request.bands is not None:
        pixels = pixels[..., np.subtract(band_numbers(request.bands, pixels.shape[2], source), 1)]
    if request.band_count not in (None, pixels.shape[2]):
        pixels = _as_band_count(pixels, request.band_count, source)

    pixel_type, masked = pixel_type_of(pixels.dtype), np.ma.getmask(pixels)
    values = np.ma.getdata(pixels)
    if request.nodata is not None:
        bands = values.transpose(2, 0, 1)
        masked = masked | at_nodata(bands, [request.nodata] * len(bands))[..., None]
    if values.dtype == np.uint8 and not masked.any():
        return LoadedImage(np.ascontiguousarray(values), pixel_type)
    floats = values.astype(np.float32, order="C")
    if masked.any() or (values.dtype.kind == "f" and not np.isfinite(floats).all()):
        floats[(masked | ~np.isfinite(floats)).any(2)] = np.nan
    return LoadedImage(floats, pixel_type)


def _as_band_count(pixels: np.ndarray, wanted: int | None, source: object) -> np.ndarray:
    count = pixels.shape[2]
    if (count, wanted) == (1, 3):
        return pixels.repeat(3, 2)
    if (count, wanted) == (3, 1) and (pixels == pixels[..., :1]).all():
        return pixels[..., :1]
    if (
        (count, wanted) == (4, 3)
        and pixel_type_of(pixels.dtype) != FLOATING
        and is_transparency(pixels[..., 3])
    ):
        return pixels[..., :3]
    hint = " Choose some with --bands, or 'bands' in dataset.yaml." * (count > (wanted or 0))
    raise InputError(f"{source} has {count} band(s), not {wanted}.{hint}")
