"""Pascal VOC's layout, which LabelMe's converter writes too."""

from pathlib import Path

from ...utils.errors import InputError
from ...utils.labels import IGNORED
from ..legend.declared import Legend
from ..split_lists import listed_splits
from .layout import UNSPLIT, Layout, only_boxes, read_text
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
    everything, notes = pair_files(images, masks), []
    splits = listed_splits(root, everything, images)
    if len(splits) < 2:
        listed = splits.get("train", everything)
        labelled = [sample for sample in listed.samples if sample.mask]
        if left_out := len(listed.samples) - len(labelled):
            notes.append(f"{left_out} image(s) have no mask, and are left out.")
        splits = {UNSPLIT: listed._replace(samples=labelled)}
    names = _CLASSES if root.resolve().name.startswith("VOC20") else []
    if (root / "class_names.txt").is_file():
        names = [
            line.strip().replace("_background_", "background")
            for line in read_text(root / "class_names.txt").strip().splitlines()
        ]
    legend = Legend(names, [[label] for label in range(len(names))], [IGNORED]) if names else None
    return Layout("Pascal VOC", splits, legend, notes)
