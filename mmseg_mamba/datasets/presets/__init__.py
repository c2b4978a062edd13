"""Public datasets as they are downloaded: each is a way to find splits, and a legend."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..legend.declared import Legend
from ..samples import Split
from . import loveda, maritime, railsem


class Preset(NamedTuple):
    splits: Callable[[Path], dict[str, Split]]  # empty if the folder has another layout
    legend: Legend
    # LaRS's server takes RGB masks in these colours, and scores obstacles too.
    submission_palette: tuple[tuple[int, int, int], ...] | None = None


PRESETS = {
    "loveda": Preset(loveda.official_splits, loveda.LEGEND),
    "loveda-water": Preset(loveda.paper_splits, loveda.WATER_LEGEND),
    "loveda-water-official": Preset(loveda.official_splits, loveda.WATER_LEGEND),
    "mastr1325": Preset(maritime.mastr_splits, maritime.MASTR_LEGEND),
    "lars": Preset(maritime.lars_splits, maritime.LARS_LEGEND, maritime.LARS_PALETTE),
    "usvinland": Preset(maritime.usvinland_splits, maritime.USVINLAND_LEGEND),
    "railsem19": Preset(railsem.splits, railsem.LEGEND),
    "railsem19-hybridseg": Preset(railsem.splits, railsem.HYBRIDSEG_LEGEND),
}


def recognised_by_layout(root: Path) -> list[str]:
    """The presets to try when no recipe names one. MMSeg converts many datasets to one layout, so
    LoveDA is known only as downloaded."""
    others = ["mastr1325", "lars", "usvinland", "railsem19"]
    return ["loveda", *others] if loveda.downloaded_folders(root) else others
