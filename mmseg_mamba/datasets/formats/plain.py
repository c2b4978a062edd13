"""Folders of images and of masks, by whatever names people and MMSeg give them."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path

from ...io.image_files import list_images
from ...utils.errors import InputError
from ..samples import Split
from ..split_lists import listed_splits
from .layout import UNSPLIT, Layout, as_splits, shared_length, split_in, words_of
from .paired import mask_ending, pair_files

_MASK_WORD = re.compile(
    r"masks?|labels?|lbls?|ann|annot(ation)?s?|gts?|(ground)?truths?|y|targets?|seg(mentation)?s?|segmaps?"
)
_IMAGE_WORD = re.compile(r"images?|imgs?|photos?|frames?|x|inputs?|rgb")


def _meaning(parts: tuple[str, ...]) -> tuple[str, bool | None]:
    """The split that a path names, and whether it names masks, images or neither."""
    words = words_of(parts)
    has_masks = any(map(_MASK_WORD.fullmatch, words))
    return split_in(words), has_masks or (False if any(map(_IMAGE_WORD.fullmatch, words)) else None)


def _folders(root: Path) -> dict[str, tuple[set[Path], set[Path]]]:
    """For each split: its folders of images, and of masks. Their subfolders belong to them."""
    paths = {path.parent.relative_to(root).parts for path in list_images(root)}
    # The names of folders that hold everything say nothing. A picture or two may lie beside them.
    shared = shared_length(paths - {()})
    below = defaultdict(list)
    for parts in paths:
        own = parts[shared:]
        depth = next(
            n for n in range(bool(own), len(own) + 1) if _meaning(own[:n]) == _meaning(own)
        )
        below[_meaning(own), own[:depth], bool(parts)].append(Path(root, *parts))
    found: dict[str, tuple[set[Path], set[Path]]] = defaultdict(lambda: (set(), set()))
    named = {split for (split, are_masks), _, _ in below if are_masks is False}
    for ((split, are_masks), _, is_inside), folders in below.items():
        # Beside a folder that is called images, others are not.
        if (is_inside or len(below) == 1) and (are_masks is not None or split not in named):
            found[split][bool(are_masks)].add(Path(os.path.commonpath(folders)))
    return found


def recognise(root: Path) -> Layout | None:
    found = _folders(root)
    if not any(masks for _, masks in found.values()):
        return _side_by_side(root, {split: images for split, (images, _) in found.items()})
    # One folder of masks may serve all the splits.
    shared = set() if found[UNSPLIT][0] else found[UNSPLIT][1]
    found = {split: (images, masks or shared) for split, (images, masks) in found.items() if images}
    parts: list[tuple[str, Split]] = []
    notes = []
    for split, (images, masks) in found.items():
        if len(images) > 1 or len(masks) > 1:
            raise _several_ways(root, sorted(images), sorted(masks), split)
        (own,) = images
        if not masks and split == UNSPLIT:  # `check` points them out
            continue
        paired = pair_files(own, min(masks, default=own / "masks"))
        lists = {}
        if split == UNSPLIT:
            top = Path(os.path.commonpath([own, *masks]))
            lists = listed_splits(top, paired, own) or listed_splits(root, paired, own)
        parts += lists.items() or [(split, paired)]
        for folder in masks:
            pair = " and ".join(path.relative_to(root).as_posix() for path in (own, folder))
            notes = [f"Images and masks are in folders such as {pair}."]
    name = "MMSeg" if (root / "ann_dir").is_dir() else "plain"
    return Layout(name, as_splits(parts), notes=notes) if notes else None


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
    return Layout(
        "plain", as_splits(splits.items()), notes=[f"The files that end in {ending} are the masks."]
    )


def _several_ways(root: Path, images: list[Path], masks: list[Path], split: str) -> InputError:
    def written(folder: Path) -> str:
        path = folder.relative_to(root).as_posix()
        return json.dumps(
            re.sub(rf"(?i){split}(ing|id(ation)?)?", "{split}", path) if split else path,
            ensure_ascii=False,
        )

    nearest = max(
        reversed(masks or images), key=lambda p: shared_length([p.parts, images[-1].parts])
    )
    each = [
        ", ".join(path.relative_to(root).as_posix() for path in own) or "none"
        for own in (images, masks)
    ]
    return InputError(
        f"{root} can be paired in several ways: the images may be in {each[0]}, and the masks in "
        f"{each[1]}. Choose in {root / 'dataset.yaml'}, like this:\n\n"
        f"images: {written(images[-1])}\nmasks: {written(nearest)}"
    )
