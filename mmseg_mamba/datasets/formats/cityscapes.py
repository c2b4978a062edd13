"""Cityscapes, in the 19 classes of its benchmark."""

from pathlib import Path

from ...utils.labels import IGNORED
from ..legend.declared import OTHER, Legend
from ..split_lists import by_split
from .layout import Layout
from .paired import pair_files

# Each class's value in the `labelIds` masks.
_CLASSES = {
    "road": 7, "sidewalk": 8, "building": 11, "wall": 12, "fence": 13, "pole": 17,
    "traffic light": 19, "traffic sign": 20, "vegetation": 21, "terrain": 22, "sky": 23,
    "person": 24, "rider": 25, "car": 26, "truck": 27, "bus": 28, "train": 31, "motorcycle": 32,
    "bicycle": 33,
}  # fmt: skip


def _package(root: Path, name: str) -> Path | None:
    """It may still lie in the folder of its download, such as `gtFine_trainvaltest`."""
    return next(filter(Path.is_dir, [root / name, *sorted(root.glob(f"{name}_*/{name}"))]), None)


def recognise(root: Path) -> Layout | None:
    images, masks = _package(root, "leftImg8bit"), _package(root, "gtFine")
    if images is None or masks is None:
        return None
    from mmseg.datasets import CityscapesDataset

    names = list(_CLASSES)
    if any(masks.glob("*/*/*_labelIds.png")):
        ending, legend = "labelIds", Legend(names, [[v] for v in _CLASSES.values()], [OTHER])
    else:  # as MMSeg's converter leaves them
        ending, legend = "labelTrainIds", Legend(names, [[i] for i in range(19)], [IGNORED])
    splits = {
        split: pair_files(folder, masks / folder.name, f"_gtFine_{ending}", "_leftImg8bit")
        for split, folder in by_split(path for path in images.iterdir() if path.is_dir()).items()
    }
    if test := splits.get("test"):  # whose masks mark only the car itself
        splits["test"] = test._replace(samples=[s._replace(mask=None) for s in test.samples])
    palette = CityscapesDataset.METAINFO["palette"]
    return Layout("Cityscapes", splits, legend, palette=palette, has_other_images=True)
