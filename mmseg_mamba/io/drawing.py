"""Class colours, overlays, and writing masks."""

import colorsys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..utils.labels import IGNORED
from .images import LoadedImage
from .provenance import writing_result

Palette = Sequence[Sequence[int]]

_NO_DATA_COLOUR = (255, 255, 255)
_COMPOSITES = ("red", "green", "blue"), ("swir1", "nir", "green")
_WATER_BLUE = [0, 122, 255]


def default_palette(names: Sequence[str]) -> list[list[int]]:
    """Dark grey for class 0, blue for water, and hues a golden angle apart for the rest."""
    hues = [colorsys.hsv_to_rgb(0.381966 * index % 1, 0.8, 255) for index in range(len(names) - 1)]
    colours = [[48, 48, 48], *([round(part) for part in hue] for hue in hues)]
    return [
        _WATER_BLUE if name.lower() == "water" else colour
        for name, colour in zip(names, colours, strict=True)
    ]


def colour_table(palette: Palette) -> np.ndarray:
    table = np.zeros((256, 3), np.uint8)
    table[: len(palette)], table[IGNORED] = palette, _NO_DATA_COLOUR
    return table


def as_photo(image: LoadedImage) -> np.ndarray:
    """8-bit RGB to look at: a usual composite or the first three bands, stretched if need be."""
    if image.pixels.dtype == np.uint8 and image.pixels.shape[2] == 3:
        return image.pixels
    names = image.encoding.names if image.encoding else None
    shown = [0, 1, 2] if image.pixels.shape[2] >= 3 else [0, 0, 0]
    for composite in _COMPOSITES:
        places = [names.place_of(name, None) for name in composite] if names else [None]
        if None not in places:
            shown = [place or 0 for place in places]
            break
    pixels = image.pixels[..., shown]
    if image.pixel_type != "8-bit" and not np.isnan(pixels).all():
        low, high = np.nanpercentile(pixels, [2, 98], axis=(0, 1)).astype(np.float32)
        pixels = ((pixels - low) * (255 / np.maximum(high - low, 1e-12))).clip(0, 255)
    return np.nan_to_num(pixels).astype(np.uint8, order="C")


def overlay(image: LoadedImage, mask: np.ndarray, palette: Palette) -> np.ndarray:
    """The image tinted by class. Of two classes, the first is left as it is."""
    photo = as_photo(image)
    colours = cv2.LUT(cv2.cvtColor(mask, cv2.COLOR_GRAY2RGB), colour_table(palette)[None])
    tinted = cv2.addWeighted(photo, 0.5, colours, 0.5, 0)
    return cv2.copyTo(photo, (mask == 0).view(np.uint8), tinted) if len(palette) == 2 else tinted


def write_png(
    path: Path,
    pixels: np.ndarray,
    source: Path | None,
    palette: Palette | None = None,
    notes: dict[str, Any] | None = None,
) -> None:
    """Write RGB made from `source`; or, with `palette`, class ids that show in their colours."""
    with writing_result(path, source, notes) as partial:
        save_png(partial, pixels, palette)


def save_png(path: Path, pixels: np.ndarray, palette: Palette | None = None) -> None:
    """OpenCV takes half of Pillow's time, but writes no palette."""
    if palette is None:
        bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
        path.write_bytes(cv2.imencode(".png", bgr)[1].tobytes())
    else:
        image = Image.fromarray(pixels)
        image.putpalette(colour_table(palette).tobytes())
        image.save(path, "PNG", compress_level=1)


def output_name(info: Mapping[str, Any]) -> str:
    """What the results for a dataset's image are called."""
    return info["sample"].name if "sample" in info else Path(info["img_path"]).stem


def write_prediction(
    path: Path, mask: np.ndarray, palette: Palette, info: Mapping[str, Any]
) -> None:
    """Write the mask of a dataset's image, in the format of its benchmark if it has one."""
    if colours := info.get("submission_palette"):
        write_png(path, colour_table(colours)[mask], Path(info["img_path"]))
    else:
        write_png(path, mask, Path(info["img_path"]), palette)
