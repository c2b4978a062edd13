"""Compares networks image by image: the signed-rank tests, and the images."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..io.drawing import Palette, overlay
from ..io.images import LoadedImage
from ..testing.per_image import Example, PerImage, decode, image_scores
from .groups import RunGroup, Spread, grouped
from .significance import SignedRanks, holm, signed_rank_test

SIGNIFICANCE_LEVEL = 0.05


class PairedTest(NamedTuple):
    first: RunGroup
    second: RunGroup
    ranks: SignedRanks
    corrected_p: float

    @property
    def verdict(self) -> str:
        if self.corrected_p >= SIGNIFICANCE_LEVEL:
            return "no significant difference"
        return f"{(self.first if self.ranks.first_leads else self.second).name} is better"


class ExampleRow(NamedTuple):
    """One image: the photo, its labels, and each network's prediction with its score."""

    kind: str
    name: str
    photo: np.ndarray
    labels: np.ndarray
    predictions: list[tuple[RunGroup, np.ndarray, float]]


class Pairing(NamedTuple):
    """Networks that were tested on the very same images, with the highest mIoU first."""

    networks: list[RunGroup]
    palette: Palette
    tests: list[PairedTest]
    examples: list[ExampleRow]


def pair_up(networks: Sequence[RunGroup], class_name: str | None = None) -> list[Pairing]:
    """Compare the groups that were tested on the same images; by one class's IoU if it is named."""
    pairings = []
    for alike in grouped(filter(_images_of, networks), _images_of):
        alike.sort(key=lambda network: -_overall(network, None))
        leading = _records(alike[0])[0]
        examples = [_example_row(example, alike) for example in leading.examples]
        pairings.append(Pairing(alike, leading.palette, _paired_tests(alike, class_name), examples))
    return pairings


def _records(network: RunGroup) -> list[PerImage]:
    return [run.per_image for run in network.runs if run.per_image]


def _images_of(network: RunGroup) -> Hashable | None:
    """The images on which all of a group's runs were tested, or None if they differ."""
    found = {run.per_image and run.per_image.identity for run in network.runs}
    return None if None in found or len(found) > 1 else (found.pop(), tuple(network.classes))


def _overall(network: RunGroup, class_name: str | None) -> float:
    found = network.score("mIoU") if class_name is None else network.class_score(class_name, "IoU")
    return (found or Spread(0, None)).mean


def _paired_tests(networks: Sequence[RunGroup], class_name: str | None) -> list[PairedTest]:
    """Test the best group against each other one, on image scores averaged over the seeds."""
    if class_name not in (None, *networks[0].classes):
        return []
    only = None if class_name is None else networks[0].classes.index(class_name)
    best, *others = ranked = sorted(networks, key=lambda network: -_overall(network, class_name))
    ours, *theirs = (
        np.mean([image_scores(record.images, only) for record in _records(network)], 0)
        for network in ranked
    )
    tests = [signed_rank_test(ours, found) for found in theirs]
    corrected = holm([test.p for test in tests])
    return [PairedTest(best, *parts) for parts in zip(others, tests, corrected, strict=True)]


def _example_row(example: Example, networks: Sequence[RunGroup]) -> ExampleRow:
    """Draw one image's predictions by each group's first run, in the best group's colours."""
    image, leading = LoadedImage(decode(example.photo), "8-bit"), _records(networks[0])[0]

    def drawn(mask: bytes) -> np.ndarray:
        return overlay(image, decode(mask), leading.palette)

    results = [_records(network)[0].images[example.image] for network in networks]
    predictions = [
        (network, drawn(result.predicted), float(score))
        for network, result, score in zip(networks, results, image_scores(results), strict=True)
    ]
    return ExampleRow(
        example.kind, results[0].name, image.pixels, drawn(example.labels), predictions
    )
