"""Splits a folder that has no splits of its own, with like images on one side."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from ..io.images import read_image
from ..utils.console import lazy_progress
from .cache import Facts, read_cached
from .likeness import near_pairs, perceptual_hash, place_in_sequence
from .samples import Sample, Split
from .splits import stable_fraction

AUTOMATIC_SPLIT = (
    "It has no splits of its own, so about a fifth is held out. Sequences and copies stay together."
)
# What `held_out` may be, besides the marks of the samples that a run held out.
BY_LIKENESS, BY_NAME = "", None

_SHARE = 0.2
_BLOCKS = 10  # frames are held out in runs of about this part of all


def marks_of(samples: Iterable[Sample]) -> str:
    """By which a later test knows these samples, although others have been added."""
    return " ".join(map(_mark, samples))


def _mark(sample: Sample) -> str:
    size = sample.image.stat().st_size if sample.image.exists() else 0
    return hashlib.sha256(f"{sample.name} {size}".encode("utf-8", "replace")).hexdigest()[:10]


def hold_out(root: Path, everything: Split, held_out: str | None) -> dict[str, Split]:
    samples = sorted(everything.samples, key=lambda sample: sample.name)
    if held_out is BY_NAME:
        chosen = _by_name(samples)
    else:
        marks = set((held_out or "").split())
        chosen = {i for i, sample in enumerate(samples) if marks and _mark(sample) in marks}
        chosen = chosen or _by_likeness(root, samples)
    return {
        name: Split(
            [s for i, s in enumerate(samples) if (i in chosen) == is_val], everything.problems, True
        )
        for name, is_val in (("train", False), ("val", True))
    }


def _by_name(samples: Sequence[Sample]) -> set[int]:
    """As models of format 1 were trained."""
    fractions = [stable_fraction(sample.name) for sample in samples]
    count = min(max(sum(each < _SHARE for each in fractions), 1), max(len(samples) - 1, 0))
    return set(sorted(range(len(samples)), key=fractions.__getitem__)[:count])


def _hash(job: tuple[Path]) -> Facts:
    return {"hash": perceptual_hash(read_image(*job).pixels)}


def _blocks(samples: Sequence[Sample]) -> Iterator[list[int]]:
    """Runs of like names, in their order. A sequence, whose names differ only in their last number,
    is cut only if it is too long to hold out. Short ones are joined, as the minutes of a clock are.
    """
    places = [place_in_sequence(sample.name) for sample in samples]
    order = sorted(range(len(samples)), key=places.__getitem__)
    for _, alike in groupby(order, lambda index: places[index][0]):
        block: list[int] = []
        for _, frames in groupby(alike, lambda index: places[index][1][:-1]):
            pieces = [list(frames)]
            if len(pieces[0]) > 1.5 * _SHARE * len(samples):
                pieces = [list(copies) for _, copies in groupby(pieces[0], places.__getitem__)]
            for piece in pieces:
                if len(block) + len(piece) > len(samples) / _BLOCKS:
                    yield block
                    block = []
                block += piece
        yield block


def _by_likeness(root: Path, samples: Sequence[Sample]) -> set[int]:
    from scipy.cluster.hierarchy import DisjointSet

    jobs = [(sample.image,) for sample in samples]
    with lazy_progress("Comparing") as on_progress:
        found = read_cached(root, "likeness", _hash, jobs, on_progress)
    groups = DisjointSet(range(len(samples)))
    for block in _blocks(samples):
        for index in block:
            groups.merge(block[0], index)
    # A chain of like frames could join all, and leave none to hold out. `check` tells of the rest.
    for a, b in near_pairs([found[job].get("hash") for job in jobs]):
        if groups.subset_size(a) + groups.subset_size(b) <= (1 - _SHARE / 2) * len(samples):
            groups.merge(a, b)
    chosen: set[int] = set()
    wanted = _SHARE * len(samples)
    ranked = sorted(groups.subsets(), key=lambda group: stable_fraction(samples[min(group)].name))
    for group in ranked:
        if abs(len(chosen) + len(group) - wanted) < abs(len(chosen) - wanted):
            chosen |= group
    return chosen or (min(ranked, key=len) if len(ranked) > 1 else set())
