"""Folders of images and of masks, by whatever names people and MMSeg give them."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path

from ...io.image_files import list_images
from ...utils.errors import InputError
from ..split_lists import listed_splits
from .layout import UNSPLIT, Layout, split_in
from .paired import mask_ending, pair_files

_MASK_WORD = re.compile(
    r"masks?|labels?|lbls?|ann|annot(ation)?s?|gts?|(ground)?truths?|y|targets?|seg(mentation)?s?|segmaps?"
)
_IMAGE_WORD = re.compile(r"images?|imgs?|photos?|frames?|x|inputs?|rgb")


def _words(name: str) -> list[str]:
    """Of "y_train", "trainannot" or "LabelHand"."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).lower()
    return re.sub(
        r"\b(train|val|test)(?=annot|mask|label|im)", r"\1 ", re.sub(r"[-_.]", " ", spaced)
    ).split()


def _meaning(parts: tuple[str, ...]) -> tuple[str, bool | None]:
    """The split that a path names, and whether it names masks, images or neither."""
    words = [word for part in parts for word in _words(part)]
    has_masks = any(map(_MASK_WORD.fullmatch, words))
    return split_in(words), has_masks or (False if any(map(_IMAGE_WORD.fullmatch, words)) else None)


def recognise(root: Path) -> Layout | None:
    # For each split: its folders of images, and of masks. Their subfolders belong to them.
    found: dict[str, tuple[set[Path], set[Path]]] = defaultdict(lambda: (set(), set()))
    below = defaultdict(list)
    for parts in {path.parent.relative_to(root).parts for path in list_images(root)}:
        meaning = _meaning(parts)
        depth = next(
            n for n in range(bool(parts), len(parts) + 1) if _meaning(parts[:n]) == meaning
        )
        below[meaning, parts[:depth]].append(Path(root, *parts))
    for ((split, are_masks), _), folders in below.items():
        found[split][bool(are_masks)].add(Path(os.path.commonpath(folders)))
    if not any(masks for _, masks in found.values()):
        return _side_by_side(root, {split: images for split, (images, _) in found.items()})
    if len(found) > 1:
        shared = found.pop(UNSPLIT, (set(), set()))[1]
        found = {
            split: (images, masks or shared) for split, (images, masks) in found.items() if images
        }
    if not found or not all(images for images, _ in found.values()):
        return None
    splits = {}
    for split, (images, masks) in found.items():
        # A picture or two may lie in the folder itself; and a folder that is called images is it.
        images = (
            {p for p in images if _meaning(p.relative_to(root).parts)[1] is False}
            or images - {root}
            or images
        )
        if len(images) > 1 or len(masks) > 1:
            raise _several_ways(root, sorted(images), sorted(masks), split)
        (own,) = images
        splits[split] = pair_files(own, min(masks, default=own / "masks"))
    name = "MMSeg" if (root / "ann_dir").is_dir() else "plain"
    if UNSPLIT in splits:
        top = Path(os.path.commonpath([own, *masks]))
        splits = (
            listed_splits(top, splits[UNSPLIT], own)
            or listed_splits(root, splits[UNSPLIT], own)
            or splits
        )
    pair = (path.relative_to(root).as_posix() for path in (own, *masks))
    return Layout(
        name, splits, notes=[f"Images and masks are in folders such as {' and '.join(pair)}."]
    )


def _side_by_side(root: Path, folders: dict[str, set[Path]]) -> Layout | None:
    if (
        not folders
        or any(len(own) > 1 for own in folders.values())
        or not (ending := mask_ending(root))
    ):
        return None
    splits = {split: pair_files(folder, folder, ending) for split, (folder,) in folders.items()}
    if list(splits) == [UNSPLIT]:
        splits = listed_splits(root, splits[UNSPLIT], root) or splits
    return Layout("plain", splits, notes=[f"The files that end in {ending} are the masks."])


def _several_ways(root: Path, images: list[Path], masks: list[Path], split: str) -> InputError:
    def written(folder: Path) -> str:
        path = folder.relative_to(root).as_posix()
        return json.dumps(
            re.sub(rf"(?i){split}(ing|id(ation)?)?", "{split}", path) if split else path,
            ensure_ascii=False,
        )

    each = [
        ", ".join(path.relative_to(root).as_posix() for path in own) or "none"
        for own in (images, masks)
    ]
    return InputError(
        f"{root} can be paired in several ways: the images may be in {each[0]}, and the masks in "
        f"{each[1]}. Choose in {root / 'dataset.yaml'}, like this:\n\n"
        f"images: {written(images[0])}\nmasks: {written((masks or images)[-1])}"
    )
