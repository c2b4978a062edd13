"""Pascal VOC's layout, which LabelMe's converter writes too."""

from pathlib import Path

from ...utils.errors import InputError
from ...utils.labels import IGNORED
from ..legend.declared import Legend
from ..samples import Split
from ..split_lists import USUAL_SPLITS, listed_splits, read_list, split_name
from .layout import UNSPLIT, Layout, as_splits, only_boxes, read_text
from .paired import pair_files

_CLASSES = [
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair",
    "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
]  # fmt: skip


def recognise(root: Path) -> Layout | None:
    years = [*sorted(root.glob("VOC20??")), *sorted(root.glob("VOCdevkit/VOC20??"))]
    root = years[-1] if years else root
    images = root / "JPEGImages"
    masks = next(
        (root / n for n in ("SegmentationClassPNG", "SegmentationClass") if (root / n).is_dir()),
        None,
    )
    if masks is None:
        if images.is_dir() and any(root.glob("Annotations/*.xml")):
            raise only_boxes(root / "Annotations")
        return None
    if not images.is_dir():
        raise InputError(f"{root} has masks but no JPEGImages. Export it again, with the images.")
    everything = pair_files(images, masks)
    parts = list(listed_splits(root, everything, images).items())
    # Other lists, such as CVAT's default.txt and VOC's trainval.txt, may name images with no mask.
    lists = sorted(root.glob("ImageSets/Segmentation/[!.]*.txt"))
    others = [
        read_list(p, everything, images) for p in lists if split_name(p.stem) not in USUAL_SPLITS
    ]
    rest = {s.name: s for own in (others if parts or others else [everything]) for s in own.samples}
    splits = as_splits(
        [*parts, (UNSPLIT, Split([s for s in rest.values() if s.mask], everything.problems))]
    )
    used = sum(len(split.samples) for split in splits.values())
    left_out = len(everything.samples) - used
    notes = [f"{left_out} image(s) have no mask or are in no list, and are left out."] * (
        left_out > 0
    )
    names = _CLASSES if root.resolve().name.startswith("VOC20") else []
    if (root / "class_names.txt").is_file():
        names = [
            line.strip().replace("_background_", "background")
            for line in read_text(root / "class_names.txt").strip().splitlines()
        ]
    legend = Legend(names, [[label] for label in range(len(names))], [IGNORED]) if names else None
    return Layout("Pascal VOC", splits, legend, notes, has_other_images=True)
