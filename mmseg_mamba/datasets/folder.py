"""One folder of data: its settings, its splits and its legend."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from . import loveda
from .layout import Sample, Split, find_splits, split_name
from .legend import Legend, infer_legend
from .masks import read_mask
from .spec import FolderSpec, read_spec


class Preset(NamedTuple):
    """How to read a public dataset that has no `dataset.yaml`."""

    fits: Callable[[Path], bool]
    splits: Callable[[Path], dict[str, Split]]
    legend: Legend
    # Whether the layout is this dataset's own, so that it needs no recipe to name it.
    recognises: Callable[[Path], bool] = lambda root: False


_is_loveda = loveda.is_downloaded_or_converted
PRESETS = {
    "loveda": Preset(_is_loveda, loveda.official_splits, loveda.LEGEND, loveda.is_downloaded),
    "loveda-water": Preset(_is_loveda, loveda.paper_splits, loveda.WATER_LEGEND),
    "loveda-water-official": Preset(_is_loveda, loveda.official_splits, loveda.WATER_LEGEND),
}


@dataclass
class Folder:
    root: Path
    spec: FolderSpec
    splits: dict[str, Split]

    @cached_property
    def legend(self) -> Legend:
        """The declared legend, or else the one that all the masks imply."""
        samples = [sample for split in self.splits.values() for sample in split.samples]
        masks = (read_mask(sample.mask) for sample in samples if sample.mask is not None)
        return self.spec.legend or infer_legend(self.root, masks)

    def has_labels(self, split: str) -> bool:
        """A split with problems counts, so that they get reported."""
        found = self.splits.get(split_name(split), Split([], []))
        return bool(found.problems) or any(sample.mask for sample in found.samples)

    def problems(self, split: str) -> list[str]:
        """What is wrong with a split, short of opening its files."""
        if split_name(split) not in self.splits:
            return [f"{self.root} has no {split} split; it has {', '.join(self.splits) or 'none'}."]
        samples, problems = self.splits[split_name(split)]
        if not samples and not problems:
            return [f"The {split} split of {self.root} has no images."]
        if problems and not any(sample.mask for sample in samples):
            return problems
        return problems + [f"{sample.image} has no mask." for sample in samples if not sample.mask]

    def samples(self, split: str) -> list[Sample]:
        if problems := self.problems(split):
            raise InputError.listing(self.root, problems)
        return self.splits[split_name(split)].samples


def open_folder(root: Path, preset: str | None = None, legend: Legend | None = None) -> Folder:
    """Read `root` as `preset` if it has that layout. `legend` serves if nothing declares one."""
    if not root.is_dir():
        raise InputError(
            f"The data folder {root} {'is a file' if root.exists() else 'is missing'}."
        )
    if preset is not None and preset not in PRESETS:
        raise InputError(f"There is no dataset preset {preset!r}. Use {', '.join(PRESETS)}.")
    spec = read_spec(root)
    chosen = next((known for known in PRESETS.values() if known.recognises(root)), None)
    if preset is not None and PRESETS[preset].fits(root) and not (root / spec.images).is_dir():
        chosen = PRESETS[preset]
    splits = find_splits(root, spec) if chosen is None else chosen.splits(root)
    legend = spec.legend or (legend if chosen is None else chosen.legend)
    return Folder(root, replace(spec, legend=legend), splits)
