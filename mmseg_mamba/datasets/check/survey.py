"""Reads every file of a folder once: to find its problems before a run, and to learn its bands."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ...geo.bands import ALL_BANDS, BandNames, BandRequest
from ...io.provenance import is_result
from ...utils.console import OnProgress
from ...utils.errors import InputError
from ...utils.text import printable
from ..cache import Facts, read_cached
from ..folder import Folder
from ..samples import Sample
from . import findings
from .leaks import leaks
from .reading import Pair, Reading, read_pair


@dataclass(frozen=True)
class Survey:
    folder: Folder
    readings: dict[str, list[Reading]]
    request: BandRequest  # by which all its images have the same bands
    pixel_type: str
    problems: list[str] = field(default_factory=list)  # these stop a run
    warnings: list[str] = field(default_factory=list)

    @property
    def band_count(self) -> int:
        return self.request.band_count or 0

    @property
    def class_names(self) -> Sequence[str]:
        """The names of the classes, which are only proposed ones if the masks are ambiguous."""
        legend = self.folder.guess().legend
        return legend.names if legend else ()

    def class_pixels(self, split: str) -> np.ndarray:
        counts = [reading.class_pixels for reading in self.readings[split] if reading.class_pixels]
        return np.array([[0] * len(self.class_names), *counts], np.int64).sum(0)


class BandStatistics(NamedTuple):
    mean: np.ndarray
    std: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray


def band_statistics(readings: Sequence[Reading]) -> BandStatistics:
    """Combine the images' band statistics. Every image weighs the same, as in training."""
    moments = [reading.moments for reading in readings if reading.moments is not None]
    means, variances, minima, maxima = np.stack(moments, 1)
    std = np.sqrt(variances.mean(0) + means.var(0))
    return BandStatistics(means.mean(0), std, minima.min(0), maxima.max(0))


def survey(
    folder: Folder,
    splits: Sequence[str],
    wanted: BandRequest = ALL_BANDS,
    on_progress: OnProgress | None = None,
) -> Survey:
    """Call `examine`, and raise one error that lists all the problems if there are any."""
    found = examine(folder, splits, wanted, on_progress)
    if not found.problems:
        return found
    lines = [str(InputError.listing(folder.root, [printable(p) for p in found.problems]))]
    lines += [f"Warning: {printable(warning)}" for warning in found.warnings]
    if len(found.problems) > 1:
        lines.append("`mmseg-mamba check` lists them all, and draws the masks.")
    if folder.guess().needs_yaml:
        lines.append(folder.guess().remedy(folder.root))
    raise InputError("\n".join(lines))


def examine_for_training(folder: Folder, on_progress: OnProgress | None = None) -> Survey:
    """Examine all the splits. A fault in one that training does not read is only a warning."""
    is_used = {"train": True, "val": "val" in folder.splits, "test": folder.has_labels("test")}
    used = [split for split in is_used if is_used[split]]
    spare = [split for split in folder.splits if split not in used]
    found = examine(folder, used, BandRequest(), on_progress, spare)
    # Where a mask could not be read, it may hold the classes that seem to be missing.
    if found.readings["train"] and all(reading.class_pixels for reading in found.readings["train"]):
        pixels = found.class_pixels("train")
        found.problems.extend(findings.too_few_classes(folder.root, found.class_names, pixels))
    found.warnings.extend(findings.unused_files(folder))
    return found


def examine(
    folder: Folder,
    splits: Sequence[str],
    wanted: BandRequest = ALL_BANDS,
    on_progress: OnProgress | None = None,
    spare_splits: Sequence[str] = (),
) -> Survey:
    """Find all that is wrong with `splits`. Bands that `wanted` leaves open are the usual ones.

    `spare_splits` need have no masks, and their faults are only warnings.
    """
    guess = folder.guess(on_progress)
    readings, request = _read(folder, splits, spare_splits, wanted, on_progress)
    needed = [reading for split in splits for reading in readings[split]]
    pixel_types = Counter(reading.pixel_type for reading in needed if reading.pixel_type)
    pixel_type = max(pixel_types, key=pixel_types.__getitem__, default="")

    faults: dict[str, list[str]] = {}
    for split, of_split in readings.items():
        faults[split] = [
            *folder.problems(split, split in splits or folder.has_labels(split)),
            *(problem for reading in of_split for problem in reading.problems),
            *(
                f"{r.sample.image} is {r.pixel_type}, but the other images are {pixel_type}."
                for r in of_split
                if pixel_type and r.pixel_type not in ("", pixel_type)
            ),
        ]
    if folder.preset is None:  # a public dataset's splits are not the user's to mend
        for split, problem in findings.shared_between_splits(readings):
            faults[split].append(problem)

    problems = [guess.problem(folder.root)] if guess.needs_yaml else []
    problems += [problem for split in splits for problem in faults[split]]
    if guess.legend is not None:
        problems += findings.lost_class(folder.root, guess.legend, needed)
    found = Survey(folder, readings, request, pixel_type, list(dict.fromkeys(problems)))
    pixels = {split: found.class_pixels(split) for split in splits}
    found.warnings.extend(findings.absent_classes(found.class_names, pixels))
    if guess.legend is not None:
        found.warnings.extend(
            findings.colours_as_lists(guess.legend, np.sum([*pixels.values()], 0))
        )
    is_from_tile = is_result(folder.root / "dataset.yaml")
    found.warnings.extend(leaks(readings, is_from_tile or folder.split("train").is_ours))
    found.warnings.extend(findings.oddities(readings))
    found.warnings.extend(fault for split in spare_splits for fault in faults[split])
    return found


def _read(
    folder: Folder,
    splits: Sequence[str],
    spare_splits: Sequence[str],
    wanted: BandRequest,
    on_progress: OnProgress | None,
) -> tuple[dict[str, list[Reading]], BandRequest]:
    """Return each split's readings, all with the same bands, and the request that gives those."""
    pairs = {split: _pairs(folder.split(split).samples) for split in (*splits, *spare_splits)}
    legend, spec = folder.guess().legend, folder.spec
    own = BandRequest(spec.bands or wanted.bands, scaled=wanted.scaled, nodata=spec.nodata)
    settings = [legend and legend.as_plain_data(), own.bands and list(own.bands), *own[1:]]
    read = partial(
        read_cached, folder.root, settings, partial(read_pair, request=own, legend=legend)
    )

    # First as they are stored, so that training and testing share what is cached.
    facts = read(
        list({pair: None for of_split in pairs.values() for pair in of_split}), on_progress
    )
    needed = [facts[pair] for split in splits for pair in pairs[split]]
    names = wanted.names if wanted.band_count else _usual_names(needed)
    counts = [found["band_count"] for found in needed if "band_count" in found]
    count = wanted.band_count or (len(names.names) if names else _usual_band_count(counts))
    unusual = [
        pair._replace(band_count=count, names=names)
        for pair, found in facts.items()
        if found.get("band_count", count) != count
        or (names and (_names_in(found) not in (None, names) or "band_count" not in found))
    ]
    for pair, found in read(unusual, on_progress).items() if unusual else ():
        facts[pair._replace(band_count=None, names=None)] = found
    return {
        split: [Reading(sample, **facts[pair]) for pair, sample in of_split.items()]
        for split, of_split in pairs.items()
    }, own._replace(band_count=count, names=names)


def _names_in(facts: Facts) -> BandNames | None:
    names = facts.get("band_names")
    return BandNames(tuple(names), facts["sensor"]) if names else None


def _usual_names(found: Sequence[Facts]) -> BandNames | None:
    """The most common names; none if they are only notes that change from file to file."""
    counts = Counter(filter(None, map(_names_in, found)))
    if not counts:
        return None
    usual = counts.most_common(1)[0][0]
    unnamed = [f["band_count"] for f in found if "band_count" in f and not f.get("band_names")]
    if unnamed and _usual_band_count(unnamed) != len(usual.names) and len(unnamed) > counts.total():
        return None
    have_all = all(set(usual.names) <= set(names.names) for names in counts)
    return usual if usual.are_spectral or have_all else None


def _pairs(samples: Sequence[Sample]) -> dict[Pair, Sample]:
    """Each image once, with the first sample that is cut from it."""
    by_image: dict[object, list[Sample]] = {}
    for sample in samples:
        by_image.setdefault(sample.image, []).append(sample)
    return {
        Pair(cut[0].image, cut[0].mask, tuple(sample.window for sample in cut), cut[0].shapes): cut[
            0
        ]
        for cut in by_image.values()
    }


def _usual_band_count(counts: Sequence[int]) -> int:
    """The most common count; 3 if grey and colour are mixed, since grey can be read as colour."""
    usual = Counter(counts or [3]).most_common(1)[0][0]
    return 3 if usual == 1 and 3 in counts else usual
