"""Finds the scored images that have a copy or a neighbouring frame in the training split."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from ...utils.text import first_few
from ..likeness import near_pairs, original_of, place_in_sequence
from .reading import Reading

_TOLERATED = 0.1  # of a split may border on training, as where a recording is cut in two
_FEWEST_NEIGHBOURS = 10


def leaks(readings: Mapping[str, Sequence[Reading]], is_ours: bool) -> Iterator[str]:
    """A split that `is_ours` has neighbours only where a sequence or a scene had to be cut."""
    training = [each for each in readings.get("train", ()) if each.likeness]
    for split in (split for split in ("val", "test") if split in readings):
        scored = [each for each in readings[split] if each.likeness]
        both = [*training, *scored]
        twins = {} if is_ours else _neighbours(both, len(training))
        twins = twins if len(twins) > max(_TOLERATED * len(scored), 2) else {}
        twins |= _copies(both, len(training))
        examples = [
            f"{both[own].sample.image.name} and {both[twin].sample.image.name}"
            for own, twin in sorted(twins.items())
            if both[own].fingerprint != both[twin].fingerprint  # which is an error of its own
        ]
        if examples:
            yield (
                f"{len(examples)} of the {len(readings[split])} {split} images have a copy or a "
                f"neighbouring frame in train, which flatters the scores: {first_few(examples, 3)}."
            )


def _copies(both: Sequence[Reading], first_scored: int) -> dict[int, int]:
    twins = {b: a for a, b in near_pairs([r.likeness for r in both]) if a < first_scored <= b}
    names = [each.sample.name for each in both]
    originals = {original_of(name): index for index, name in enumerate(names[:first_scored])}
    for index, name in enumerate(names[first_scored:], first_scored):
        # Each split may number its images from 0, so an equal name alone says nothing.
        if (twin := originals.get(original_of(name))) is not None and names[twin] != name:
            twins[index] = twin
    return twins


def _neighbours(both: Sequence[Reading], first_scored: int) -> dict[int, int]:
    """None if the numbers in the names are a mere count, by which neighbours are no more alike."""
    places = [place_in_sequence(each.sample.name) for each in both]
    order = sorted(range(len(both)), key=places.__getitem__)
    pairs = [sorted((a, b)) for a, b in pairwise(order) if places[a][0] == places[b][0]]
    across = [(twin, own) for twin, own in pairs if twin < first_scored <= own]
    if len(pairs) < _FEWEST_NEIGHBOURS or not across:
        return {}
    thumbnails = np.array([each.thumbnail for each in both])
    strangers = np.random.default_rng(0).integers(len(both), size=(1000, 2))
    near, usual = (
        np.median(np.abs(thumbnails[some[:, 0]] - thumbnails[some[:, 1]]).mean(1))
        for some in (np.array(across), strangers)
    )
    # Names that tell several sequences apart need less proof.
    nearer = 0.9 if len({(places[own][0], places[own][1][:-1]) for _, own in across}) > 2 else 0.7
    return {own: twin for twin, own in across} if near < nearer * usual else {}
