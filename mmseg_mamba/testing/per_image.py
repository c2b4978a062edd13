"""What a test keeps of each image, so that runs can be compared without their data or models."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..evaluation.confusion import scores
from ..geo.rasters import sample_shape
from ..io.drawing import Palette, as_photo, colour_table
from ..io.images import LoadedImage
from ..utils.errors import InputError
from ..utils.files import atomic_write

_FORMAT_VERSION = 1
_INDEX = "index.json"
_LONGEST_SIDE = 320
_EXAMPLES = 4  # of the best images, and of the worst


class ImageResult(NamedTuple):
    name: str
    labels_checksum: int  # tells images apart whose names are the same
    iou: list[float | None]  # None for a class that is not labelled in the image
    predicted: bytes  # a small PNG


class Example(NamedTuple):
    """A small copy of one of the best or worst images."""

    kind: str
    image: int
    photo: bytes
    labels: bytes


@dataclass(frozen=True)
class PerImage:
    images: list[ImageResult]
    examples: list[Example]
    palette: Palette
    confusion_matrix: list[list[int]]  # ties the file to its metrics.json

    @property
    def identity(self) -> tuple[tuple[str, int], ...]:
        return tuple((image.name, image.labels_checksum) for image in self.images)


def per_image_path(metrics_file: Path) -> Path:
    return metrics_file.with_suffix(".images.zip")


def image_result(
    name: str, labels: np.ndarray, predicted: np.ndarray, matrix: np.ndarray
) -> ImageResult:
    found = scores(matrix, [str(index) for index in range(len(matrix))])["classes"].values()
    iou = [None if of_class["Recall"] is None else of_class["IoU"] for of_class in found]
    checksum = zlib.crc32(labels.astype(np.uint8).tobytes())
    return ImageResult(name, checksum, iou, _small(predicted))


def image_scores(images: Sequence[ImageResult], only: int | None = None) -> np.ndarray:
    """Each image's mean IoU over the classes labelled in it, or `only` one's; NaN without any.

    The labels alone choose the classes, or one stray pixel would halve an image's score.
    """
    iou = np.array([image.iou for image in images], float)
    chosen = iou if only is None else iou[:, [only]]
    return np.ma.masked_invalid(chosen).mean(1).filled(np.nan)


def choose_examples(
    images: Sequence[ImageResult], load: Callable[[int], tuple[LoadedImage, np.ndarray]]
) -> list[Example]:
    """Pick the worst and the best images. `load` gives an image and its labels by index."""
    found = image_scores(images)
    ranked = [int(index) for index in np.argsort(found, kind="stable") if found[index] >= 0]
    worst = ranked[: min(_EXAMPLES, (len(ranked) + 1) // 2)]
    rest = ranked[len(worst) :][::-1]
    # An image of a single class is easily perfect, and shows nothing.
    mixed = [index for index in rest if sum(iou is not None for iou in images[index].iou) > 1]
    examples = []
    for kind, chosen in ("worst", worst), ("best", (mixed or rest)[:_EXAMPLES]):
        for index in chosen:
            image, labels = load(index)
            examples.append(Example(kind, index, _small(as_photo(image)), _small(labels)))
    return examples


def _small(pixels: np.ndarray) -> bytes:
    """Shrink a photo to a JPEG or a mask to a PNG, both to the same size."""
    image, is_mask = Image.fromarray(pixels.astype(np.uint8)), pixels.ndim == 2
    height, width = sample_shape(image.height, image.width, _LONGEST_SIDE)
    method = Image.Resampling.NEAREST if is_mask else Image.Resampling.BOX
    with io.BytesIO() as file:
        image.resize((width, height), method).save(file, "PNG" if is_mask else "JPEG", quality=90)
        return file.getvalue()


def decode(content: bytes) -> np.ndarray:
    return np.array(Image.open(io.BytesIO(content), formats=["PNG", "JPEG"]))


def write_per_image(path: Path, record: PerImage) -> None:
    index = {
        "format_version": _FORMAT_VERSION,
        "palette": record.palette,
        "confusion_matrix": record.confusion_matrix,
        "images": [
            {"name": image.name, "labels_checksum": image.labels_checksum, "IoU": image.iou}
            for image in record.images
        ],
        "examples": [{"kind": example.kind, "image": example.image} for example in record.examples],
    }
    with atomic_write(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(_INDEX, json.dumps(index), zipfile.ZIP_DEFLATED)
        for number, image in enumerate(record.images):
            archive.writestr(f"predicted/{number}.png", image.predicted)
        for example in record.examples:
            archive.writestr(f"photos/{example.image}.jpg", example.photo)
            archive.writestr(f"labels/{example.image}.png", example.labels)


def read_per_image(path: Path) -> PerImage:
    try:
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read(_INDEX))
            if index["format_version"] == _FORMAT_VERSION:
                return _from_archive(archive, index)
    except (zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Test that run again.") from None
    raise InputError(f"{path} is from a newer mmseg-mamba. Upgrade this one.")


def _from_archive(archive: zipfile.ZipFile, index: dict) -> PerImage:
    images = [
        ImageResult(
            str(image["name"]),
            int(image["labels_checksum"]),
            [None if iou is None else float(iou) for iou in image["IoU"]],
            archive.read(f"predicted/{number}.png"),
        )
        for number, image in enumerate(index["images"])
    ]
    examples = [
        Example(
            str(example["kind"]),
            int(example["image"]),
            archive.read(f"photos/{example['image']}.jpg"),
            archive.read(f"labels/{example['image']}.png"),
        )
        for example in index["examples"]
    ]
    palette = colour_table(index["palette"])[: len(index["palette"])].tolist()
    return PerImage(images, examples, palette, index["confusion_matrix"])
