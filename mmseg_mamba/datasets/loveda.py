"""LoveDA, as downloaded and as MMSeg converts it: presets on the folder reader."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from ..errors import InputError
from .layout import Sample, Split, pair_files, split_name, stable_fraction
from .legend import Legend
from .masks import read_mask

LEGEND = Legend(
    ("background", "building", "road", "water", "barren", "forest", "agriculture"),
    [(value,) for value in range(1, 8)],
    ignore=(0,),
)
WATER_LEGEND = Legend(("land", "water"), ((1, 2, 3, 5, 6, 7), (4,)), ignore=(0,))


def _downloaded_folders(root: Path) -> list[Path]:
    return sorted(root.glob("*/*/images_png"))


def is_downloaded(root: Path) -> bool:
    return bool(_downloaded_folders(root))


def is_downloaded_or_converted(root: Path) -> bool:
    return is_downloaded(root) or (root / "img_dir").is_dir()


def official_splits(root: Path) -> dict[str, Split]:
    """Urban and rural together. Both layouts give the same names in the same order."""
    folders = [
        (images.parents[1].name, images, images.with_name("masks_png"))
        for images in _downloaded_folders(root)
    ] or [
        (images.name, images, root / "ann_dir" / images.name)
        for images in sorted(root.glob("img_dir/*"))
        if images.is_dir()
    ]
    splits: dict[str, Split] = {}
    for name, images, masks in folders:
        found, split = pair_files(images, masks), splits.setdefault(split_name(name), Split([], []))
        split.samples.extend(found.samples)
        split.samples.sort(key=lambda sample: sample.name)
        split.problems.extend(found.problems)
    return splits


def paper_splits(root: Path) -> dict[str, Split]:
    """HyMambaNet's: the quarters that hold water, 70/15/15, with each image in one split only."""
    labelled = [split for name, split in official_splits(root).items() if name != "test"]
    sources = [sample for split in labelled for sample in split.samples]
    problems = [problem for split in labelled for problem in split.problems]
    problems += [f"{sample.image} has no mask." for sample in sources if sample.mask is None]
    if problems:
        raise InputError.listing(root, problems)

    sources.sort(key=lambda sample: stable_fraction(sample.name))
    with ThreadPoolExecutor() as pool:
        by_source = [tiles for tiles in pool.map(_tiles_with_water, sources) if tiles]
    if len(by_source) < 3:
        raise InputError(f"{root} has {len(by_source)} image(s) with water; three splits need 3.")
    held_out = max(1, round(0.15 * len(by_source)))
    parts = {
        "test": by_source[:held_out],
        "val": by_source[held_out : 2 * held_out],
        "train": by_source[2 * held_out :],
    }
    return {
        name: Split([tile for tiles in part for tile in tiles], []) for name, part in parts.items()
    }


def _tiles_with_water(sample: Sample) -> list[Sample]:
    assert sample.mask is not None
    quarters = _quarters_with_water(sample.mask, sample.mask.stat().st_mtime_ns)
    return [
        sample._replace(name=f"{sample.name}_{index}", window=window)
        for index, window in quarters.items()
    ]


@cache  # each split's dataset asks again
def _quarters_with_water(path: Path, modified: int) -> dict[int, tuple[int, int, int, int]]:
    water = WATER_LEGEND.decode(read_mask(path)) == 1
    rows, columns = ([(0, side // 2), (side // 2, side)] for side in water.shape)
    windows = [(*row, *column) for row in rows for column in columns]
    return {
        index: (top, bottom, left, right)
        for index, (top, bottom, left, right) in enumerate(windows)
        if water[top:bottom, left:right].any()
    }
