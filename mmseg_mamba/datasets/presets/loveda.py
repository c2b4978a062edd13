"""LoveDA, as downloaded and as MMSeg converts it."""

from functools import cache
from pathlib import Path

from ...io.masks import read_mask
from ...utils.errors import InputError
from ..cache import Facts, read_cached
from ..formats.paired import pair_files
from ..legend.declared import Legend
from ..samples import Split, joined
from ..split_lists import split_name
from ..splits import split_by_hash

LEGEND = Legend(
    ("background", "building", "road", "water", "barren", "forest", "agriculture"),
    [(value,) for value in range(1, 8)],
    ignore=(0,),
)
WATER_LEGEND = Legend(("land", "water"), ((1, 2, 3, 5, 6, 7), (4,)), ignore=(0,))


def downloaded_folders(root: Path) -> list[Path]:
    return sorted(root.glob("*/*/images_png"))


def official_splits(root: Path) -> dict[str, Split]:
    """Urban and rural together. Both layouts give the same names in the same order."""
    folders = [
        (images.parents[1].name, images, images.with_name("masks_png"))
        for images in downloaded_folders(root)
    ] or [
        (images.name, images, root / "ann_dir" / images.name)
        for images in sorted(root.glob("img_dir/*"))
        if images.is_dir()
    ]
    splits: dict[str, Split] = {}
    for name, images, masks in folders:
        earlier = splits.get(split_name(name), Split([], []))
        splits[split_name(name)] = joined([earlier, pair_files(images, masks)])
    return splits


def paper_splits(root: Path) -> dict[str, Split]:
    """HyMambaNet's: the quarters that hold water, 70/15/15, with each image in one split only."""
    official = official_splits(root)
    if not official:
        return {}
    sources, problems, _ = joined(split for name, split in official.items() if name != "test")
    problems += [f"{sample.image} has no mask." for sample in sources if sample.mask is None]
    if problems:
        raise InputError.listing(root, problems)

    masks = [(source.mask,) for source in sources if source.mask]
    found = read_cached(root, "quarters with water", _find_water, masks)
    if problems := [problem for facts in found.values() for problem in facts.get("problems", ())]:
        raise InputError.listing(root, problems)
    by_source = {
        source.name: [
            source._replace(name=f"{source.name}_{index}", window=tuple(window))
            for index, window in facts["quarters"]
        ]
        for source, facts in zip(sources, found.values(), strict=True)
        if facts["quarters"]
    }
    if len(by_source) < 3:
        raise InputError(f"{root} has {len(by_source)} image(s) with water; three splits need 3.")
    return {
        name: Split([tile for tiles in part for tile in tiles], [])
        for name, part in split_by_hash(by_source, {"test": 0.15, "val": 0.15}).items()
    }


def _find_water(job: tuple[Path]) -> Facts:
    (mask,) = job
    return {"quarters": list(_quarters_with_water(mask, mask.stat().st_ctime_ns).items())}


@cache  # each split's dataset asks again, and the cache on disk may be unwritable
def _quarters_with_water(path: Path, changed: int) -> dict[int, tuple[int, int, int, int]]:
    water = WATER_LEGEND.decode(read_mask(path)) == 1
    rows, columns = ([(0, side // 2), (side // 2, side)] for side in water.shape)
    windows = [(*row, *column) for row in rows for column in columns]
    return {
        index: (top, bottom, left, right)
        for index, (top, bottom, left, right) in enumerate(windows)
        if water[top:bottom, left:right].any()
    }
