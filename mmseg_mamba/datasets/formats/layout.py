"""What a recognised layout gives, and what the layouts' readers share."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from ...io.image_files import list_images
from ...utils.errors import InputError
from ...utils.labels import IGNORED, MAX_CLASSES
from ..legend.declared import Legend
from ..samples import Split, joined, normalised
from ..split_lists import USUAL_SPLITS, split_name

UNSPLIT = ""

_SHAPE_RULE = "What no shape covers is background, and where shapes overlap the smaller one wins."
_DEEPEST = 3
_BACKGROUND = ("background", "_background_", "__background__")


class Layout(NamedTuple):
    name: str
    splits: dict[str, Split]  # with `UNSPLIT` for what has yet to be split
    legend: Legend | None = None
    notes: Sequence[str] = ()
    palette: Sequence[Sequence[int]] | None = None
    has_other_images: bool = False  # as a rule, so that they are not pointed out


def files_near(root: Path, suffix: str, levels: int = _DEEPEST) -> list[Path]:
    """Those with this suffix in `root` and a few levels below it, but none hidden."""
    found = []
    for parent, folders, names in os.walk(root, followlinks=True):
        is_deep = len(Path(parent).relative_to(root).parts) >= levels
        folders[:] = sorted(name for name in folders if name[0] != "." and not is_deep)
        found += [
            Path(parent, n) for n in sorted(names) if n.lower().endswith(suffix) and n[0] != "."
        ]
    return found


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None


def words_of(parts: Iterable[str]) -> list[str]:
    """Of names such as "y_train", "trainannot" and "LabelHand"."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-_.]", " ", " ".join(parts)).lower()
    return re.sub(r"\b(train|val|test)(?=annot|mask|label|im)", r"\1 ", spaced).split()


def split_in(parts: Iterable[str]) -> str:
    """The last split that these parts of a path name. "train_val" has yet to be split."""
    names = [name for name in map(split_name, words_of(parts)) if name in USUAL_SPLITS]
    return names[-1] if names and names[-2:] != ["train", "val"] else UNSPLIT


def split_of_folder(file: Path, root: Path) -> str:
    return split_in(file.relative_to(root).parts[:-1])


def as_splits(parts: Iterable[tuple[str, Split]]) -> dict[str, Split]:
    """Join the parts of each split. What is in none is trained on.

    If no other split has labels, the training images have yet to be split.
    """
    by_name = defaultdict(list)
    for name, part in parts:
        by_name[name].append(part)
    rest = joined(by_name.pop(UNSPLIT, []))
    taken = {s.image for own in by_name.values() for part in own for s in part.samples}
    rest = rest._replace(samples=[s for s in rest.samples if s.image not in taken])
    if rest.samples or rest.problems:
        by_name["train"].append(rest)
    splits = {name: _with_own_names(joined(own)) for name, own in by_name.items()}
    others = [own for name, own in splits.items() if name != "train"]
    if "train" in splits and not any(
        own.problems or any(s.mask for s in own.samples) for own in others
    ):
        splits[UNSPLIT] = splits.pop("train")
    return splits


def _with_own_names(split: Split) -> Split:
    """Samples that lack a name, or share one, are named by their image's path."""
    samples = split.samples
    if len({sample.name for sample in samples} - {""}) == len(samples):
        return split
    top = os.path.commonpath([sample.image.parent for sample in samples])
    paths = (sample.image.relative_to(top).with_suffix("").as_posix() for sample in samples)
    named = (s._replace(name=normalised(path)) for s, path in zip(samples, paths, strict=True))
    return split._replace(samples=sorted(named, key=lambda sample: sample.name))


def class_ids(names: Iterable[str], source: Path) -> tuple[dict[str, int], Legend]:
    """The id of each name, after a background of 0, and the legend of those ids."""
    ids = dict.fromkeys(_BACKGROUND, 0) | {"__ignore__": IGNORED}
    classes = ["background"]
    for name in names:
        if not name.strip():
            raise InputError(f"{source} has a class with no name.")
        if name not in ids:
            ids[name] = 0 if name.lower() in _BACKGROUND else len(classes)
            classes += [name] * (ids[name] > 0)
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{source} has {len(classes)} classes; the most is {MAX_CLASSES}.")
    return ids, Legend(classes, [[label] for label in range(len(classes))], [IGNORED])


def only_boxes(source: Path) -> InputError:
    return InputError(
        f"The labels in {source} are boxes, which don't say which pixels an object covers. Draw "
        "polygons or masks, and export those."
    )


def layout_of_shapes(
    name: str, parts: Iterable[tuple[str, Split]], legend: Legend, boxes: int = 0
) -> Layout:
    splits = as_splits(parts)
    shapes = [s.shapes for each in splits.values() for s in each.samples if s.shapes]
    notes = [_SHAPE_RULE]
    if empty := sum(not each.items for each in shapes):
        notes.append(f"{empty} image(s) have no shape, and count as all background.")
    if boxes:
        notes.append(f"{boxes} object(s) have only a box, in which the background is ignored.")
    return Layout(name, splits, legend, notes)


def shared_length(sequences: Iterable[Sequence[str]]) -> int:
    """For how many items, from the first, they are all the same."""
    columns = zip(*sequences, strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))


class ImageFinder:
    """Finds the images that labels name, though by a path from another machine or system."""

    def __init__(self, root: Path) -> None:
        self.root, self.by_name, self.by_stem = root, defaultdict(list), defaultdict(list)
        for path in list_images(root):
            self.by_name[normalised(path.name).casefold()].append(path)
            self.by_stem[normalised(path.stem).casefold()].append(path)

    def find(self, written: str, labels: Path, split: str) -> Path | None:
        """The file whose path ends most like `written`; then the one nearest the labels."""
        parts = normalised(written).replace("\\", "/").casefold().split("/")
        candidates = self.by_name.get(parts[-1]) or self.by_stem.get(parts[-1], [])
        if len(candidates) < 2:
            return next(iter(candidates), None)

        def likeness(path: Path) -> tuple[int, bool, int]:
            own = [normalised(part).casefold() for part in path.parts]
            ending = shared_length([own[::-1], parts[::-1]])
            in_split = split_of_folder(path, self.root) == split
            return ending, in_split, shared_length([path.parts, labels.parts])

        ranked = sorted(candidates, key=likeness, reverse=True)
        if likeness(ranked[0]) == likeness(ranked[1]):
            raise InputError(f"{labels} names {written}, which may be {ranked[0]} or {ranked[1]}.")
        return ranked[0]
