"""YOLO's text files of outlines in `labels/`, beside `images/`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ...io.image_files import list_images
from ...io.shapes import Shape, Shapes
from ...utils.errors import InputError
from ...utils.labels import IGNORED, MAX_CLASSES
from ...utils.text import first_few
from ..samples import Sample, Split, normalised
from ..spec import load_yaml
from ..split_lists import USUAL_SPLITS, split_name
from .layout import (
    UNSPLIT,
    ImageFinder,
    Layout,
    class_ids,
    files_near,
    layout_of_shapes,
    only_boxes,
    read_text,
    split_of_folder,
)

_NAME_LISTS = ("classes.txt", "obj.names", "labels/classes.txt")


def _settings(folder: Path) -> dict[str, Any]:
    """Those of the folder's YAML file that has `names`; none if it has no such file."""
    files = sorted(folder.glob("[!.]*.y*ml"), key=lambda p: (p.stem not in ("data", "dataset"), p))
    for path in files:
        try:
            settings = load_yaml(path)
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
        if isinstance(settings, dict) and "kpt_shape" in settings:
            raise InputError(f"{path} is of key points, not of outlines. Export for segmentation.")
        if isinstance(settings, dict) and "names" in settings:
            return settings
    return {}


def _stated_names(folder: Path) -> dict[int, str]:
    """By their ids; none if no file in the folder names them."""
    names = _settings(folder).get("names")
    if isinstance(names, dict) and all(key.isdecimal() for key in names):
        return {int(key): str(names[key]) for key in sorted(names, key=int)}
    if isinstance(names, list):
        return dict(enumerate(map(str, names)))
    path = next((folder / name for name in _NAME_LISTS if (folder / name).is_file()), None)
    return dict(enumerate(map(str.strip, read_text(path).strip().splitlines() if path else [])))


def _key(path: Path, root: Path, folder: str) -> tuple[str, ...] | None:
    """What an image's path shares with its labels', if it leads through a `folder` of this name."""
    *parts, stem = path.relative_to(root).with_suffix("").parts
    lowered = [part.lower() for part in parts]
    if folder not in lowered:
        return None
    parts[len(parts) - 1 - lowered[::-1].index(folder)] = ""
    return (*map(split_name, parts), normalised(stem))


def _named_images(entry: str, split: str, finder: ImageFinder) -> Iterator[Path]:
    """Those of a folder or list that the settings name, perhaps by another machine's path."""
    parts = [part for part in entry.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    tails = (Path(finder.root, *parts[start:]) for start in range(len(parts)))
    path = next(filter(Path.exists, tails), None)
    if path is not None and path.is_dir():
        yield from list_images(path)
    elif path is not None:
        for line in filter(None, map(str.strip, read_text(path).splitlines())):
            if not line.startswith("#"):
                if (image := finder.find(line, path, split)) is None:
                    raise InputError(
                        f"{path} names the image {line}, which is not in {finder.root}."
                    )
                yield image


def _stated_splits(root: Path) -> dict[Path, str]:
    """Each image's, by the settings or by lists. One that is also trained on is in no other."""
    settings, finder = _settings(root), ImageFinder(root)
    found: dict[Path, str] = {}
    lists = {
        split_name(path.stem.removeprefix("autosplit_")): path.name for path in root.glob("*.txt")
    }
    for split, entries in (lists | {split_name(key): own for key, own in settings.items()}).items():
        for entry in (
            (entries if isinstance(entries, list) else [entries]) if split in USUAL_SPLITS else ()
        ):
            for image in _named_images(str(entry), split, finder):
                found[image] = min(split, found.get(image, split), key=USUAL_SPLITS.index)
    return found


def recognise(root: Path) -> Layout | None:
    texts = (path for path in files_near(root, ".txt", levels=6) if path.name != "classes.txt")
    files = {key: path for path in texts if (key := _key(path, root, "labels"))}
    keys = (
        {path: key for path in list_images(root) if (key := _key(path, root, "images"))}
        if files
        else {}
    )
    if not files.keys() & keys.values():
        return None
    rows = {
        key: [line.split() for line in read_text(path).splitlines()] for key, path in files.items()
    }
    lengths = [len(row) for own in rows.values() for row in own if row]
    boxes = lengths.count(5)
    if lengths and boxes == len(lengths):
        raise only_boxes(root)
    bare = [image for image, key in keys.items() if key not in files]
    if bare and (strays := sorted(files[key] for key in files.keys() - keys.values())):
        raise InputError(
            f"{len(strays)} label file(s) have no image ({first_few(strays, 2)}), and {len(bare)} "
            f"image(s) no labels ({first_few(bare, 2)}). Name them alike."
        )
    used = {int(row[0]) for own in rows.values() for row in own if row and row[0].isdecimal()}
    numbered = {i: f"class_{i}" for i in sorted(used)[: MAX_CLASSES + 1]}

    @cache
    def names_in(folder: Path) -> dict[int, str]:
        """Each export in the folder may number its classes in its own way."""
        return _stated_names(folder) or (numbered if folder == root else names_in(folder.parent))

    folders = dict.fromkeys(image.parent for image in keys)
    ids, legend = class_ids((name for each in folders for name in names_in(each).values()), root)
    labels = {each: {str(i): ids[name] for i, name in names_in(each).items()} for each in folders}
    stated, by_split = _stated_splits(root), defaultdict(list)
    complete = set(stated.values())
    for image in keys:
        split = stated.get(image) or split_of_folder(image, root)
        if image in stated or (split or "train") not in complete:
            by_split[split].append(image)
    parts = []
    for split, images in by_split.items():
        is_labelled = split in ("train", UNSPLIT) or any(keys[image] in files for image in images)
        for image in images:
            # An image with no file stands for its own empty labels.
            path = files.get(keys[image], image)
            try:
                shapes = Shapes(tuple(_shapes(rows.get(keys[image], ()), labels[image.parent])))
                sample = (
                    Sample("", image, path, shapes=shapes)
                    if is_labelled
                    else Sample("", image, None)
                )
                parts.append((split, Split([sample], [])))
            except ValueError as error:
                parts.append((split, Split([], [f"{path}, {error}."])))
    return layout_of_shapes("YOLO", parts, legend, boxes)


def _shapes(rows: Sequence[Sequence[str]], labels: dict[str, int]) -> list[Shape]:
    shapes = []
    for number, (name, *texts) in ((number, row) for number, row in enumerate(rows, 1) if row):
        try:
            label, values = labels[name.removesuffix(".0")], list(map(float, texts))
            if len(values) == 4:
                x, y, width, height = values
                shapes.append(
                    Shape.of_box(
                        IGNORED, x - width / 2, y - height / 2, x + width / 2, y + height / 2
                    )
                )
            else:
                shapes.append(Shape.of_outlines(label, [values]))
        except KeyError:
            raise ValueError(f"line {number}: there is no class {name}") from None
        except ValueError:
            raise ValueError(
                f"line {number}: expected a class, and then pairs of numbers"
            ) from None
        if max(values, default=0) > 1.5:
            raise ValueError(f"line {number}: the points must be shares of the image, not pixels")
    return shapes
