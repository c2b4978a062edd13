"""A dataset's samples and splits."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..io.shapes import Shapes


class Sample(NamedTuple):
    name: str  # the stem, after any subfolders
    image: Path
    mask: Path | None
    window: tuple[int, int, int, int] | None = None  # top, bottom, left, right
    panoptic: Path | None = None  # LaRS's labels of single obstacles
    shapes: Shapes | None = None  # which the file `mask` holds in place of pixels

    def region(self) -> tuple[slice, ...]:
        """The slices that cut the sample from its image."""
        return () if self.window is None else (slice(*self.window[:2]), slice(*self.window[2:]))

    @property
    def group(self) -> str:
        """The sample's subfolder within the split, such as "night"; empty if it has none."""
        return self.name.partition("/")[0] if "/" in self.name else ""


class Split(NamedTuple):
    """A split's samples, and the problems to report if it is used."""

    samples: list[Sample]
    problems: list[str]
    is_ours: bool = False  # we made this split, not the folder's owner


def joined(splits: Iterable[Split]) -> Split:
    whole = Split([], [])
    for split in splits:
        whole.samples.extend(split.samples)
        whole.problems.extend(split.problems)
    return Split(sorted(whole.samples, key=lambda sample: sample.name), whole.problems)


def normalised(name: str) -> str:
    """The name in Unicode's composed form, since macOS decomposes accents in file names."""
    return unicodedata.normalize("NFC", name)
