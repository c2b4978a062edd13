"""Finding and opening image files, with errors that name the file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, UnidentifiedImageError

from ..geo.grid import Grid
from ..geo.rasters import open_raster
from ..utils.errors import InputError

TIFF_SUFFIXES = (".tif", ".tiff")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", *TIFF_SUFFIXES)

# Images are read whole. This admits a 100-megapixel camera and a full Sentinel-2 tile.
MAX_PIXELS = 125_000_000

_PHOTO_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF")


def is_tiff(path: Path) -> bool:
    return path.suffix.lower() in TIFF_SUFFIXES


def is_scene(path: Path) -> bool:
    """Whether a file is streamed and mapped as a scene: a georeferenced or very large TIFF."""
    if not is_tiff(path):
        return False
    try:
        with open_raster(path) as raster:
            is_placed = Grid.of(raster).is_placed or bool(raster.gcps[0] or raster.rpcs)
            return is_placed or raster.width * raster.height > MAX_PIXELS
    except InputError:
        return False  # reading it as a photo reports the fault


def list_images(folder: Path) -> list[Path]:
    """The images in `folder` and below, in order, without hidden files and folders."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        seen.add(here.resolve())
        folders[:] = sorted(
            name for name in folders if name[0] != "." and (here / name).resolve() not in seen
        )
        found += [
            here / name
            for name in sorted(names)
            if name[0] != "." and name.lower().endswith(IMAGE_SUFFIXES)
        ]
    return found


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path} has more than {MAX_PIXELS // 10**6} megapixels, the most that is read at once. "
        "As a GeoTIFF, `predict` takes any size, and `tile` cuts it up for training."
    )


@contextmanager
def open_photo(path: Path) -> Iterator[Image.Image]:
    """Open with Pillow, having read the header alone."""
    try:
        with Image.open(path, formats=_PHOTO_FORMATS) as photo:
            if photo.width * photo.height > MAX_PIXELS:
                raise _too_large(path)
            yield photo
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a JPEG, PNG, BMP, GIF, WebP or TIFF image.") from None
    except (OSError, SyntaxError) as error:  # Pillow's word for a broken PNG
        raise InputError(
            f"{path} can't be read: {getattr(error, 'strerror', 0) or error}."
        ) from None


def orientation_of(photo: Image.Image) -> int:
    """EXIF's, from 1 (upright) to 8."""
    # Where the header has no EXIF, Pillow would decode a whole PNG in search of it.
    found = photo.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in photo.info else 1
    return int(found) if found in range(1, 9) else 1


@contextmanager
def open_tiff(path: Path) -> Iterator[Any]:
    """Open with rasterio, to be read whole."""
    with open_raster(path) as raster:
        if raster.width * raster.height > MAX_PIXELS:
            raise _too_large(path)
        yield raster
