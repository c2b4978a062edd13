"""One folder of data: its settings, its splits and its legend."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ..io.masks import read_mask
from ..utils.console import OnProgress
from ..utils.errors import InputError
from .cache import Facts, read_cached
from .formats.layout import UNSPLIT, Layout
from .holdout import AUTOMATIC_SPLIT, BY_LIKENESS, BY_NAME, hold_out
from .legend.census import ValueCounts, count_values
from .legend.declared import Legend
from .legend.implied import Guess, guess_legend
from .presets import PRESETS, Preset, recognised_by_layout
from .samples import Sample, Split, joined
from .spec import FolderSpec, read_spec
from .split_lists import split_name
from .splits import find_layout

EVERYTHING = "all"


@dataclass
class Folder:
    root: Path
    spec: FolderSpec
    splits: dict[str, Split]
    preset: Preset | None = None
    layout: Layout | None = None  # if it was recognised, and is not our own
    _guess: Guess | None = field(default=None, init=False, repr=False)

    @property
    def legend(self) -> Legend:
        """The declared legend, or else the one that all the masks imply."""
        return self.spec.legend or self.guess().certain(self.root)

    def notes(self) -> list[str]:
        """How the folder was read."""
        notes = [f"Layout: {self.layout.name}.", *self.layout.notes] if self.layout else []
        return notes + [AUTOMATIC_SPLIT] * self.split("train").is_ours

    def guess(self, on_progress: OnProgress | None = None) -> Guess:
        """Infer the legend from the masks. An unreadable mask is reported later, where it is
        used."""
        if self.spec.legend is not None:
            return Guess(self.spec.legend)
        if self._guess is None:
            masks = dict.fromkeys((s.mask,) for s in self.split(EVERYTHING).samples if s.mask)
            found = read_cached(self.root, "census", _count, list(masks), on_progress)
            self._guess = guess_legend(
                [(mask, ValueCounts(**f)) for (mask,), f in found.items() if "problems" not in f]
            )
        return self._guess

    def split(self, name: str) -> Split:
        if name == EVERYTHING:
            return joined(self.splits.values())
        known = ", ".join(self.splits) or "none"
        missing = Split([], [f"{self.root} has no {name} split; it has {known}."])
        return self.splits.get(split_name(name), missing)

    def has_labels(self, split: str) -> bool:
        """Whether a split has masks. One with problems counts, so that they get reported."""
        samples, problems, _ = self.split(split)
        exists = split == EVERYTHING or split_name(split) in self.splits
        return exists and (bool(problems) or any(sample.mask for sample in samples))

    def problems(self, split: str, labelled: bool = True) -> list[str]:
        """What is wrong with a split, short of opening its files."""
        samples, problems, _ = self.split(split)
        if not samples and not problems:
            return [f"The {split} split of {self.root} has no images."]
        if not labelled or (problems and not any(sample.mask for sample in samples)):
            return problems
        return problems + [f"{sample.image} has no mask." for sample in samples if not sample.mask]

    def samples(self, split: str, labelled: bool = True) -> list[Sample]:
        if problems := self.problems(split, labelled):
            raise InputError.listing(self.root, list(dict.fromkeys(problems)))
        return self.split(split).samples


def _count(job: tuple[Path]) -> Facts:
    return count_values(read_mask(*job))._asdict()


def open_folder(
    root: Path,
    preset: str | None = None,
    legend: Legend | None = None,
    held_out: str | None = BY_LIKENESS,
) -> Folder:
    """Read `root` as `preset` if it has that layout. `legend` serves if nothing declares one.

    `held_out` says how to split a folder that has no splits; see `hold_out`.
    """
    if not root.is_dir():
        state = "is a file" if root.exists() else "is missing"
        raise InputError(f"The data folder {root} {state}.")
    if preset is not None and preset not in PRESETS:
        raise InputError(f"There is no dataset preset {preset!r}. Use {', '.join(PRESETS)}.")
    spec = read_spec(root)
    candidates = ([preset] if preset else []) + recognised_by_layout(root)
    for name in [] if (root / spec.images).is_dir() else candidates:
        known = PRESETS[str(name)]
        if splits := known.splits(root):
            return Folder(root, replace(spec, legend=spec.legend or known.legend), splits, known)
    layout = find_layout(root, spec, is_older=held_out is BY_NAME)
    splits = dict(layout.splits)
    if UNSPLIT in splits:
        own = hold_out(root, splits.pop(UNSPLIT), held_out)
        splits = own | {name: split for name, split in splits.items() if name not in own}
    spec = replace(spec, legend=spec.legend or layout.legend or legend)
    return Folder(root, spec, splits, layout=layout if layout.name else None)
