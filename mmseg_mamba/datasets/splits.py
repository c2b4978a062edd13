"""Finds which of a folder's samples are for training, validation and testing."""

import glob
import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ..io.image_files import RASTER_SUFFIXES
from ..utils.errors import InputError
from ..utils.text import printable
from .formats import cityscapes, coco, cvat, labelme, plain, roboflow, voc, yolo
from .formats.layout import UNSPLIT, Layout, files_near
from .formats.paired import pair_files
from .samples import Split
from .spec import FolderSpec
from .split_lists import USUAL_SPLITS, by_split, listed_splits, split_name

T = TypeVar("T")

_MOST_NAMED = 8
_SPLIT_FIELD = "{split}"
_BESIDE_DATA = re.compile(r"\..*|__MACOSX|.*\.zip|dataset\.yaml|(README|LICEN[CS]E).*")


def stable_fraction(name: str) -> float:
    """A number in [0, 1) that depends on `name` alone."""
    digest = hashlib.sha256(name.encode("utf-8", "replace")).digest()
    return int.from_bytes(digest[:6], "big") / 2**48


def split_by_hash(items: Mapping[str, T], held_out: Mapping[str, float]) -> dict[str, list[T]]:
    """Give `held_out` its exact shares, by a hash of the names, and "train" the rest."""
    ranked = [items[name] for name in sorted(items, key=stable_fraction)]
    dealt = {}
    for split, share in held_out.items():
        count = max(1, round(share * len(items)))
        dealt[split], ranked = ranked[:count], ranked[count:]
    return {"train": ranked, **dealt}


def stated_splits(root: Path, spec: FolderSpec, is_older: bool) -> dict[str, Split] | None:
    """The splits of the folders that `dataset.yaml` names, or of images/ and masks/ if both exist.

    A model that `is_older` than `held_out` was trained without heed of other programs' lists.
    """

    def paired(images: Path, masks: Path) -> Split:
        return pair_files(images, masks, spec.mask_suffix, spec.image_suffix)

    if _SPLIT_FIELD in spec.images:
        pattern = re.escape(spec.images).replace(re.escape(_SPLIT_FIELD), "([^/]+)")
        folders = root.glob(glob.escape(spec.images).replace(_SPLIT_FIELD, "*"))
        matches = (
            re.fullmatch(pattern, p.relative_to(root).as_posix())
            for p in sorted(folders)
            if p.is_dir()
        )
        return {
            split_name(each[1]): paired(
                root / each[0], root / spec.masks.replace(_SPLIT_FIELD, each[1])
            )
            for each in matches
            if each and split_name(each[1]) in USUAL_SPLITS
        } or None
    images, masks = root / spec.images, root / spec.masks
    outer = by_split(path for path in root.iterdir() if (path / spec.images).is_dir())
    has_masks = any((folder / spec.masks).is_dir() for folder in outer.values())
    if not images.is_dir() and outer.keys() & USUAL_SPLITS and has_masks:
        return {split: paired(f / spec.images, f / spec.masks) for split, f in outer.items()}
    if not (images.is_dir() and masks.is_dir()):
        return None

    image_folders, mask_folders = (
        by_split(path for path in folder.iterdir() if path.is_dir()) for folder in (images, masks)
    )
    if image_folders.keys() & USUAL_SPLITS:
        return {
            split: paired(
                folder, mask_folders.get(split, masks / folder.name) if mask_folders else masks
            )
            for split, folder in image_folders.items()
        }
    everything = paired(images, masks)
    lists = (
        listed_splits(root, everything, images, ["."])
        if is_older
        else listed_splits(root, everything, images)
    )
    return lists or {UNSPLIT: everything}


def _unwrapped(root: Path) -> Path:
    """An archive often unpacks into a folder of its own."""
    inside = [path for path in root.iterdir() if not _BESIDE_DATA.fullmatch(path.name)]
    is_wrapper = len(inside) == 1 and inside[0].is_dir() and not inside[0].is_symlink()
    return _unwrapped(inside[0]) if is_wrapper else root


def find_layout(root: Path, spec: FolderSpec, is_older: bool) -> Layout:
    if splits := stated_splits(root, spec, is_older):
        return Layout("", splits)
    if replace(spec, legend=None, resize=None, bands=None, nodata=None) == FolderSpec():
        inner = _unwrapped(root)
        for layout in cityscapes, cvat, voc, roboflow, coco, labelme, yolo:
            if found := layout.recognise(inner):
                return found
        if inside := [path for path in files_near(root, "dataset.yaml") if path.parent != root]:
            raise InputError(f"{root} is no dataset itself. Did you mean {inside[0].parent}?")
        if found := plain.recognise(root):
            return found
    raise _no_layout(root, {"images": root / spec.images, "masks": root / spec.masks})


def _no_layout(root: Path, wanted: Mapping[str, Path]) -> InputError:
    missing = {key: folder for key, folder in wanted.items() if not folder.is_dir()}
    inside = sorted(path for path in root.iterdir() if path.name[0] != ".")
    folders = [printable(path.name) for path in inside if path.is_dir()]
    listing = ", ".join(folders[:_MOST_NAMED] + ["..."] * (len(folders) > _MOST_NAMED))
    kinds = Counter(path.suffix.lower() or "unnamed" for path in files_near(root, ""))
    files = ", ".join(f"{count} {printable(kind)}" for kind, count in kinds.most_common(4))
    return InputError(
        ", and ".join(f"{folder} is not a folder" for folder in missing.values())
        + ". A dataset has images/ and masks/, or a dataset.yaml that names them with "
        + " and ".join(f"'{key}:'" for key in missing)
        + (f". The folders here are {listing}." if folders else ".")
        + (f" It holds {files} file(s), in no layout that is known." if files else "")
        + " `mmseg-mamba tile` makes one from GeoTIFFs and labels."
        * any(p.suffix.lower() in RASTER_SUFFIXES for p in inside)
    )


def listed_or_hashed(
    root: Path, everything: Split, images: Path, held_out: Mapping[str, float]
) -> dict[str, Split]:
    """Split a public dataset that has no official split: by the user's lists, else by a hash."""
    by_name = {sample.name: sample for sample in everything.samples}
    return listed_splits(root, everything, images) or {
        split: Split(sorted(part), everything.problems)
        for split, part in split_by_hash(by_name, held_out).items()
    }
