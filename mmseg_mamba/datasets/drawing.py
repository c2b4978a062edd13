"""Class colours, overlays, and writing masks."""

import colorsys
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from ..errors import InputError
from ..files import replacing
from .image_files import is_tiff, open_photo, open_raster
from .legend import IGNORED
from .pictures import Grid, Picture

Palette = Sequence[Sequence[int]]

# Written into every output, so that a rerun can tell its own files from the user's.
_SOFTWARE = "mmseg-mamba"
_NO_DATA_COLOUR = (255, 255, 255)
_WATER_BLUE = [0, 122, 255]


def default_palette(names: Sequence[str]) -> list[list[int]]:
    """Dark grey for class 0, blue for water, and hues a golden angle apart for the rest."""
    hues = [colorsys.hsv_to_rgb(0.381966 * index % 1, 0.8, 255) for index in range(len(names) - 1)]
    colours = [[48, 48, 48], *([round(part) for part in hue] for hue in hues)]
    return [
        _WATER_BLUE if name.lower() == "water" else colour
        for name, colour in zip(names, colours, strict=True)
    ]


def _colour_table(palette: Palette) -> np.ndarray:
    table = np.zeros((256, 3), np.uint8)
    table[: len(palette)], table[IGNORED] = palette, _NO_DATA_COLOUR
    return table


def as_photo(picture: Picture) -> np.ndarray:
    """8-bit RGB to look at: the first three bands, stretched unless they are 8-bit already."""
    pixels = picture.pixels[..., [0, 1, 2] if picture.pixels.shape[2] >= 3 else [0, 0, 0]]
    if picture.pixel_type != "8-bit" and not np.isnan(pixels).all():
        low, high = np.nanpercentile(pixels, [2, 98], axis=(0, 1)).astype(np.float32)
        pixels = ((pixels - low) * (255 / np.maximum(high - low, 1e-12))).clip(0, 255)
    return np.nan_to_num(pixels).astype(np.uint8, order="C")


def overlay(picture: Picture, mask: np.ndarray, palette: Palette) -> np.ndarray:
    """The picture tinted by class. Of two classes, the first is left as it is."""
    photo = as_photo(picture)
    tinted = cv2.addWeighted(photo, 0.5, _colour_table(palette)[mask], 0.5, 0)
    return np.where(mask[..., None] == 0, photo, tinted) if len(palette) == 2 else tinted


def check_replaceable(path: Path) -> None:
    """Raise if `path` holds something that we did not write, such as a label or a photo."""
    if not path.exists():
        return
    try:
        if is_tiff(path):
            with open_raster(path) as raster:
                maker = raster.tags().get("TIFFTAG_SOFTWARE")
        else:
            with open_photo(path) as photo:
                maker = photo.info.get("Software")
    except InputError:
        maker = None
    if maker != _SOFTWARE:
        raise InputError(
            f"{path} is not an earlier result and would be lost; choose another folder."
        )


def write_png(path: Path, pixels: np.ndarray, palette: Palette | None = None) -> None:
    """Write RGB; or, with `palette`, class ids that show in the classes' colours."""
    check_replaceable(path)
    image, notes = Image.fromarray(pixels), PngImagePlugin.PngInfo()
    if palette is not None:
        image.putpalette(_colour_table(palette).tobytes())
    notes.add_text("Software", _SOFTWARE)
    with replacing(path) as partial:
        image.save(partial, "PNG", pnginfo=notes, compress_level=1)


def write_geotiff(path: Path, mask: np.ndarray, palette: Palette, grid: Grid) -> None:
    """Write class ids on `grid`, with the classes' colours and 255 as nodata."""
    import rasterio

    check_replaceable(path)
    height, width = mask.shape
    layout = {"dtype": "uint8", "nodata": IGNORED, "compress": "deflate", "tiled": True}
    # Through memory, since GDAL only logs a full disk.
    with rasterio.MemoryFile() as memory:
        with memory.open("GTiff", width, height, 1, grid.crs, grid.transform, **layout) as raster:
            raster.write_colormap(1, dict(enumerate(map(tuple, _colour_table(palette).tolist()))))
            raster.update_tags(TIFFTAG_SOFTWARE=_SOFTWARE)
            raster.write(mask, 1)
        with replacing(path) as partial:
            partial.write_bytes(memory.read())
