"""Finding and opening image files, with errors that name the file."""

import base64
import io
import json
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
from PIL import ExifTags, Image, UnidentifiedImageError

from ..geo.grid import Grid
from ..geo.products import product_at
from ..geo.stacks import open_stack
from ..utils.errors import InputError
from ..utils.files import real_path

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp")
# Those that are looked for in folders. A file that is named may be in any of GDAL's formats.
RASTER_SUFFIXES = (
    ".tif", ".tiff", ".jp2", ".j2k", ".vrt", ".img", ".nc", ".ntf", ".pix", ".bil", ".bip", ".bsq",
)  # fmt: skip
IMAGE_SUFFIXES = (*PHOTO_SUFFIXES, *RASTER_SUFFIXES)

# Images are read whole. This admits a 100-megapixel camera and a full Sentinel-2 tile.
MAX_PIXELS = 125_000_000

JPEG_FORMATS = ("JPEG", "MPO")
_PHOTO_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF")


def is_raster(path: Path) -> bool:
    """Whether GDAL reads a file or a product's folder, as it does a photo that has a place."""
    suffix = path.suffix.lower()
    if suffix in RASTER_SUFFIXES or (not path.is_file() and product_at(path)):
        return True
    if suffix not in PHOTO_SUFFIXES:
        return suffix != ".json" and path.is_file() and not _is_photo(path)
    endings = [f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld", f"{path.suffix}.aux.xml"]
    has_sidecar = any(path.with_suffix(e).exists() for e in [*endings, *map(str.upper, endings)])
    return has_sidecar and (grid := _grid_of(path)) is not None and grid.is_placed


def _is_photo(path: Path) -> bool:
    try:
        with Image.open(path, formats=_PHOTO_FORMATS[:-1]):
            return True
    except (OSError, Image.DecompressionBombError):
        return False


def _grid_of(path: Path) -> Grid | None:
    try:
        with open_stack(path) as (raster, _):
            return Grid.of(raster)
    except InputError:
        return None  # reading it reports the fault


def is_scene(path: Path) -> bool:
    """Whether an input is streamed and mapped as a scene: a georeferenced or very large raster."""
    if not is_raster(path):
        return False
    grid = _grid_of(path)
    if grid is None:
        return not path.is_file()  # a product is one even if a band is damaged
    return grid.is_placed or grid.width * grid.height > MAX_PIXELS


def list_images(folder: Path) -> list[Path]:
    """The images in `folder` and below, in order, without hidden files and folders."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        seen.add(real_path(here))
        folders[:] = sorted(
            name for name in folders if name[0] != "." and real_path(here / name) not in seen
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
def open_photo(path: Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """Open with Pillow, having read the header alone."""
    try:
        with Image.open(
            path if content is None else io.BytesIO(content), formats=_PHOTO_FORMATS
        ) as photo:
            if photo.width * photo.height > MAX_PIXELS:
                raise _too_large(path)
            yield photo
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a JPEG, PNG, BMP, GIF, WebP or TIFF image.") from None
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, EOFError, struct.error, cv2.error) as error:
        raise InputError(
            f"{path} can't be read: {getattr(error, 'strerror', 0) or error}."
        ) from None


def embedded_photo(path: Path) -> bytes | None:
    """The image that a LabelMe file holds; None for any other file."""
    if path.suffix.lower() != ".json":
        return None
    try:
        return base64.b64decode(json.loads(path.read_bytes())["imageData"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} holds no image.") from None


def orientation_of(photo: Image.Image) -> int:
    """EXIF's, from 1 (upright) to 8."""
    # Where the header has no EXIF, Pillow would decode a whole PNG in search of it.
    found = photo.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in photo.info else 1
    return int(found) if found in range(1, 9) else 1


def check_size(raster: Any, path: Path) -> None:
    """Before a raster is read whole."""
    if raster.width * raster.height > MAX_PIXELS:
        raise _too_large(path)
