"""What one image and its mask hold, and all that is wrong with them."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...geo.bands import BandNames, BandRequest
from ...io.images import LoadedImage, read_image
from ...io.masks import Mask, Value, read_labels
from ...io.shapes import Shapes
from ...utils.errors import InputError
from ...utils.labels import IGNORED
from ..cache import Facts
from ..legend.declared import Legend, UnclaimedError
from ..likeness import perceptual_hash, shrunk
from ..samples import Sample

_SAMPLED_SIDE = 128  # band statistics come from a grid of about this many pixels a side


class Pair(NamedTuple):
    """An image and its mask, with the settings for reading them."""

    image: Path
    mask: Path | None
    windows: tuple[tuple[int, int, int, int] | None, ...]  # of the samples cut from them
    shapes: Shapes | None = None
    band_count: int | None = None
    names: BandNames | None = None


class Reading(NamedTuple):
    """The facts about one image and its mask. A field that could not be read keeps its default."""

    sample: Sample  # the first that is cut from the image
    problems: Sequence[str] = ()
    band_count: int = 0
    pixel_type: str = ""
    band_names: Sequence[str] | None = None
    sensor: str | None = None
    band_units: Sequence[float] | None = None  # if it is tagged with a scale or an offset
    fill: float | None = None
    pixel_size: float | None = None
    shape: Sequence[int] = ()  # of its samples
    turned: bool = False
    moments: Sequence[Sequence[float]] | None = None  # each band's mean, variance, least and most
    fingerprint: str | None = None  # None for a blank image
    likeness: str | None = None  # its perceptual hash
    thumbnail: Sequence[float] = ()  # the colours of its quarters
    class_pixels: Sequence[int] = ()
    upper_class_pixels: Sequence[int] = ()  # in the upper half, of an image that is one sample
    ignored_pixels: int = 0
    some_values: Sequence[Value] = ()  # enough to tell whether the mask has only 0 and 255
    unclaimed: Sequence[Value] = ()


def read_pair(pair: Pair, request: BandRequest, legend: Legend | None) -> Facts:
    """Return the fields of a `Reading`. A fault in one file does not hide one in the other."""
    regions = [Sample("", pair.image, pair.mask, window).region() for window in pair.windows]
    facts: Facts = {}
    problems = []
    image = mask = labels = None
    try:
        image = read_image(
            pair.image, request._replace(band_count=pair.band_count, names=pair.names)
        )
        facts |= _image_facts(image, regions[0])
    except InputError as error:
        problems.append(str(error))
    try:
        if pair.mask and (image or pair.shapes is None):
            mask = read_labels(pair.mask, pair.shapes, image.pixels.shape[:2] if image else ())
        labels = legend.labels(mask) if legend and mask else None
    except InputError as error:
        problems.append(str(error))
        facts["unclaimed"] = error.values if isinstance(error, UnclaimedError) else []

    if image and mask and mask.shape != image.pixels.shape[:2]:
        problems.append(_sizes_differ(pair.image, image, mask))
    elif image and mask and legend and labels is not None:
        pixels = _label_pixels(mask, labels, image.missing(), regions)
        if regions == [()]:
            upper = np.bincount(labels, mask.counts(mask.shape[0] // 2), IGNORED + 1)
            facts["upper_class_pixels"] = upper[: len(legend.names)].astype(int).tolist()
        facts |= {
            "class_pixels": pixels[: len(legend.names)].tolist(),
            "ignored_pixels": int(pixels[IGNORED]),
            "some_values": [0, 255] if mask.lossy else list(set(legend.reading(mask)))[:3],
        }
    return facts | {"problems": problems}


def _sizes_differ(image: Path, loaded: LoadedImage, mask: Mask) -> str:
    height, width = loaded.pixels.shape[:2]
    unturned = loaded.turned and mask.shape == (width, height)
    return (
        f"{image} is {width}x{height}, but its mask {mask.path} is {mask.shape[1]}x{mask.shape[0]}."
        + " The photo is turned by its EXIF tag: turn the mask too, or remove the tag." * unturned
    )


def _image_facts(image: LoadedImage, region: tuple[slice, ...]) -> dict[str, Any]:
    height, width, bands = image.pixels.shape
    step = max(1, int((height * width) ** 0.5) // _SAMPLED_SIDE)
    values = image.pixels[::step, ::step].reshape(-1, bands).T.astype(np.float64, order="C")
    if image.pixels.dtype != np.uint8:
        values = values[:, ~np.isnan(values[0])]
    moments = None
    if values.size:
        moments = np.stack([values.mean(1), values.var(1), values.min(1), values.max(1)]).tolist()
    blank = moments is None or not any(moments[1])
    quarters = shrunk(image.pixels[..., : 3 if bands >= 3 else 1], 8)
    quarters = quarters.reshape(2, 4, 2, 4, -1).mean((1, 3))
    said: dict[str, Any] = {}
    if encoding := image.encoding:
        said = {"band_units": encoding.scaling and encoding.scaling.units, "fill": encoding.fill}
        if encoding.names and len(encoding.names.names) == bands:
            said |= {"band_names": list(encoding.names.names), "sensor": encoding.names.sensor}
    return said | {
        "band_count": bands,
        "pixel_type": image.pixel_type,
        "pixel_size": image.grid.pixel_size() if image.grid else None,
        "shape": list(image.pixels[region].shape[:2]),
        "turned": image.turned,
        "moments": moments,
        "likeness": perceptual_hash(image.pixels),
        "thumbnail": np.broadcast_to(quarters, (2, 2, 3)).ravel().tolist(),
        "fingerprint": None if blank else hashlib.sha256(image.pixels.data).hexdigest()[:32],
    }


def _label_pixels(
    mask: Mask, labels: np.ndarray, missing: np.ndarray | None, regions: list[tuple[slice, ...]]
) -> np.ndarray:
    """How many pixels have each id from 0 to 255, given the id of each of the mask's values."""
    if missing is None and regions == [()]:
        return np.bincount(labels, mask.counts(), IGNORED + 1).astype(np.int64)
    painted = mask.paint(labels)
    if missing is not None:
        painted[missing] = IGNORED
    parts = [painted[region].ravel() for region in regions]
    return np.bincount(np.concatenate(parts), minlength=IGNORED + 1)
