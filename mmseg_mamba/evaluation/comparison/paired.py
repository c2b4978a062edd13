"""Compares networks image by image: the signed-rank tests, and the pictures."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...datasets.drawing import Palette, overlay
from ...datasets.pictures import Picture
from ..per_image import Example, PerImage, decode, image_scores
from ..significance import SignedRanks, holm, signed_rank_test
from .networks import Network, Spread, grouped

SIGNIFICANCE_LEVEL = 0.05


class Duel(NamedTuple):
    first: Network
    second: Network
    ranks: SignedRanks
    corrected_p: float

    @property
    def verdict(self) -> str:
        if self.corrected_p >= SIGNIFICANCE_LEVEL:
            return "no significant difference"
        return f"{(self.first if self.ranks.first_leads else self.second).name} is better"


class Strip(NamedTuple):
    """One image: the photo, its labels, and each network's prediction with its score."""

    kind: str
    name: str
    photo: np.ndarray
    labels: np.ndarray
    predictions: list[tuple[Network, np.ndarray, float]]


class Pairing(NamedTuple):
    """Networks that were tested on the very same images, with the highest mIoU first."""

    networks: list[Network]
    palette: Palette
    duels: list[Duel]
    strips: list[Strip]


def pair_up(networks: Sequence[Network], class_name: str | None = None) -> list[Pairing]:
    """With `class_name`, the tests are of that class's IoU."""
    pairings = []
    for alike in grouped(filter(_images_of, networks), _images_of):
        alike.sort(key=lambda network: -_overall(network, None))
        leading = _records(alike[0])[0]
        strips = [_strip(example, alike) for example in leading.examples]
        pairings.append(Pairing(alike, leading.palette, _duels(alike, class_name), strips))
    return pairings


def _records(network: Network) -> list[PerImage]:
    return [run.per_image for run in network.runs if run.per_image]


def _images_of(network: Network) -> Hashable | None:
    """None unless all its seeds have results for the same images."""
    found = {run.per_image and run.per_image.identity for run in network.runs}
    return None if None in found or len(found) > 1 else (found.pop(), tuple(network.classes))


def _overall(network: Network, class_name: str | None) -> float:
    found = network.score("mIoU") if class_name is None else network.class_score(class_name, "IoU")
    return (found or Spread(0, None)).mean


def _duels(networks: Sequence[Network], class_name: str | None) -> list[Duel]:
    """The best against each of the others. An image's score is the mean over the seeds."""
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
    return [Duel(best, *parts) for parts in zip(others, tests, corrected, strict=True)]


def _strip(example: Example, networks: Sequence[Network]) -> Strip:
    """Each network's first run, all in the leader's colours."""
    picture, leading = Picture(decode(example.photo), "8-bit"), _records(networks[0])[0]

    def drawn(mask: bytes) -> np.ndarray:
        return overlay(picture, decode(mask), leading.palette)

    results = [_records(network)[0].images[example.image] for network in networks]
    predictions = [
        (network, drawn(result.predicted), float(score))
        for network, result, score in zip(networks, results, image_scores(results), strict=True)
    ]
    return Strip(example.kind, results[0].name, picture.pixels, drawn(example.labels), predictions)
