"""Reads a mask file into the values that it holds, whatever way it was saved."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageOps

from ..geo.rasters import masked_out, open_raster, palette_of
from ..utils.errors import InputError
from ..utils.jpeg import decode_jpeg
from ..utils.runs import find_runs
from .image_files import JPEG_FORMATS, RASTER_SUFFIXES, check_size, open_photo
from .shapes import Shapes

# A number, or a colour as "#RRGGBB". A grey is always its number, so both spellings match.
Value = int | float | str

_BLACK_AND_WHITE = np.array([[0, 0, 0], [255, 255, 255]])


def colour_value(packed: int) -> Value:
    """The value of the colour 0xRRGGBB."""
    grey, remainder = divmod(packed, 0x010101)
    return f"#{packed:06X}" if remainder else grey


def value_rgb(value: Value) -> list[float]:
    return [*bytes.fromhex(value[1:])] if isinstance(value, str) else [value] * 3


class Mask(NamedTuple):
    """A mask as runs of equal pixels, so that each distinct value is looked at once."""

    path: Path
    shape: tuple[int, int]
    values: list[Value]  # distinct; for a palette image, its indices
    colours: list[Value] | None  # what a palette shows for each of `values`
    grey_palette: bool
    one_bit: bool
    lossy: bool
    nodata: float | None
    run_values: np.ndarray  # indices into `values`
    run_lengths: np.ndarray

    def counts(self, rows: int | None = None) -> np.ndarray:
        """How many pixels have each of `values`, in the whole mask or in its first `rows`."""
        lengths = self.run_lengths
        if rows is not None:
            lengths = np.diff(np.minimum(lengths.cumsum(), rows * self.shape[1]), prepend=0)
        return np.bincount(self.run_values, lengths, len(self.values)).astype(np.int64)

    def indices(self) -> np.ndarray:
        """`(H, W)`, each pixel's place in `values`."""
        count = len(self.values)
        return self.paint(np.arange(count, dtype=np.uint8 if count <= 256 else np.int32))

    def paint(self, by_value: np.ndarray) -> np.ndarray:
        """The `(H, W)` array in which each pixel has its value's entry of `by_value`."""
        return by_value[self.run_values].repeat(self.run_lengths).reshape(self.shape)


def read_mask(path: Path) -> Mask:
    if path.suffix.lower() in RASTER_SUFFIXES:
        with open_raster(path) as raster:
            check_size(raster, path)
            pixels = raster.read().transpose(1, 2, 0)
            hidden = masked_out(raster, [1], (slice(0, raster.height), slice(0, raster.width)))
            if raster.count == 1 and palette_of(raster) is None and np.any(hidden):
                pixels = np.where(hidden[..., None], np.nan, pixels)
            return raster_mask(path, raster, pixels)
    with open_photo(path) as photo:
        # Pillow does not say which kind a WebP file is; only the lossless has this chunk.
        lossy_webp = photo.format == "WEBP" and b"VP8L" not in path.read_bytes()
        lossy = lossy_webp or photo.format in JPEG_FORMATS
        if photo.format in JPEG_FORMATS:
            decode_jpeg(path, path.read_bytes(), "GRAY")  # only to refuse a damaged one
        upright = ImageOps.exif_transpose(photo)
    palette = np.array(upright.getpalette()).reshape(-1, 3) if upright.mode == "P" else None
    pixels = np.atleast_3d(
        np.asarray(upright.convert("RGB") if upright.mode == "CMYK" else upright)
    )
    if upright.mode == "1":
        pixels, palette = (pixels != 0).astype(np.uint8), _BLACK_AND_WHITE
    return _as_runs(path, pixels, palette, lossy, None)


def read_labels(path: Path, shapes: Shapes | None, image_size: Sequence[int]) -> Mask:
    """The mask that is the file, or the `shapes` that it holds for an image of that size."""
    if shapes is None:
        return read_mask(path)
    return _as_runs(path, shapes.draw(image_size, path)[..., None], None, False, None)


def raster_mask(path: Path, raster: Any, pixels: np.ndarray) -> Mask:
    """`pixels`, `(H, W, bands)`, are some or all of the open `raster`."""
    lossy = raster.driver == "JPEG" or (
        raster.driver == "GTiff" and "JPEG" in str(raster.compression).upper()
    )
    return _as_runs(path, pixels, palette_of(raster), lossy, raster.nodata)


def _as_runs(
    path: Path, pixels: np.ndarray, palette: np.ndarray | None, lossy: bool, nodata: float | None
) -> Mask:
    coloured = pixels.shape[2] >= 3
    if coloured and (pixels.dtype != np.uint8 or pixels.shape[2] > 4):
        raise InputError(f"{path} is no mask: it has {pixels.shape[2]} bands of {pixels.dtype}.")
    flat = (_pack(pixels) if coloured else pixels[..., 0]).ravel()
    starts, lengths = find_runs(flat[None])
    distinct, run_values = np.unique(flat[starts], return_inverse=True)
    values: list[Value] = [
        colour_value(value) if coloured else int(value) if value % 1 == 0 else value
        for value in distinct.tolist()
    ]
    colours = None
    if palette is not None:
        colours = [
            colour_value(value) for value in _pack(palette.take(distinct, 0, mode="clip")).tolist()
        ]
    return Mask(
        path=path,
        shape=pixels.shape[:2],
        values=values,
        colours=colours,
        grey_palette=palette is not None and bool((palette == palette[:, :1]).all()),
        one_bit=palette is not None and np.array_equal(palette, _BLACK_AND_WHITE),
        lossy=lossy,
        nodata=nodata,
        run_values=run_values,
        run_lengths=lengths,
    )


def _pack(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = (rgb[..., band].astype(np.int32) for band in range(3))
    return red << 16 | green << 8 | blue
