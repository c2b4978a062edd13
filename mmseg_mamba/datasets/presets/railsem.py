"""RailSem19."""

from pathlib import Path

from ..formats.paired import pair_files
from ..legend.declared import Legend
from ..samples import Split
from ..splits import listed_or_hashed

_CLASSES = (
    "road", "sidewalk", "construction", "tram-track", "fence", "pole", "traffic-light",
    "traffic-sign", "vegetation", "terrain", "sky", "human", "rail-track", "car", "truck",
    "trackbed", "on-rails", "rail-raised", "rail-embedded",
)  # fmt: skip
LEGEND = Legend(_CLASSES, [(value,) for value in range(len(_CLASSES))], ignore=(255,))

_HYBRIDSEG_CLASSES = {
    "person": ("human",),
    "foreign_object": ("car", "truck"),
    "track": ("tram-track", "rail-track", "trackbed", "rail-raised", "rail-embedded"),
}
_FOREGROUND = [[_CLASSES.index(name) for name in names] for names in _HYBRIDSEG_CLASSES.values()]
_BACKGROUND = [value for value in range(len(_CLASSES)) if not any(value in v for v in _FOREGROUND)]
HYBRIDSEG_LEGEND = Legend(("background", *_HYBRIDSEG_CLASSES), [_BACKGROUND, *_FOREGROUND], (255,))


def splits(root: Path) -> dict[str, Split]:
    """All frames are in folders named `rs19_val`. Without lists they are split 70/15/15."""
    unpacked = root / "rs19_val" if (root / "rs19_val" / "jpgs").is_dir() else root
    images = unpacked / "jpgs" / "rs19_val"
    if not images.is_dir():
        return {}
    everything = pair_files(images, unpacked / "uint8" / "rs19_val")
    return listed_or_hashed(root, everything, images, {"test": 0.15, "val": 0.15})
