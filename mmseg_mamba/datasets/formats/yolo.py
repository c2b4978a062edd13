"""YOLO's text files of outlines in `labels/`, beside `images/`."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from ...io.image_files import list_images
from ...io.shapes import Shape, Shapes
from ...utils.errors import InputError
from ...utils.labels import IGNORED, MAX_CLASSES
from ..samples import Sample, Split
from ..spec import load_yaml
from ..split_lists import listed_splits
from .layout import (
    UNSPLIT,
    Layout,
    class_ids,
    files_near,
    layout_of_shapes,
    only_boxes,
    read_text,
    split_in,
)

_NAME_LISTS = ("classes.txt", "obj.names", "labels/classes.txt")


def stated_names(root: Path) -> dict[int, str]:
    """By their ids; none if no file names them."""
    for path in sorted(root.glob("[!.]*.y*ml")):
        try:
            settings = load_yaml(path)
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
        names = settings.get("names") if isinstance(settings, dict) else None
        if isinstance(names, dict) and all(key.isdecimal() for key in names):
            return {int(key): str(names[key]) for key in sorted(names, key=int)}
        if isinstance(names, list):
            return dict(enumerate(map(str, names)))
    path = next((root / name for name in _NAME_LISTS if (root / name).is_file()), root)
    lines = read_text(path).strip().splitlines() if path != root else []
    return dict(enumerate(map(str.strip, lines)))


def _labels_of(image: Path, root: Path) -> Path | None:
    parts = list(image.relative_to(root).with_suffix(".txt").parts)
    if "images" not in parts[:-1]:
        return None
    parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(root, *parts)


def recognise(root: Path) -> Layout | None:
    if not any("labels" in path.relative_to(root).parts for path in files_near(root, ".txt")):
        return None
    files = {image: own for image in list_images(root) if (own := _labels_of(image, root))}
    rows = {
        own: [line.split() for line in read_text(own).splitlines()]
        for own in files.values()
        if own.is_file()
    }
    if not rows:
        return None
    lengths = [len(row) for own in rows.values() for row in own if row]
    boxes = lengths.count(5)
    if lengths and boxes == len(lengths):
        raise only_boxes(root)
    used = {int(row[0]) for own in rows.values() for row in own if row and row[0].isdecimal()}
    names = stated_names(root) or {i: f"class_{i}" for i in sorted(used)[: MAX_CLASSES + 1]}
    ids, legend = class_ids(names.values(), root)
    labels = {str(number): ids[name] for number, name in names.items()}
    parts = []
    for image, path in files.items():
        split = split_in(image.relative_to(root).parts[:-1])
        try:
            shapes = Shapes(tuple(_shapes(rows.get(path, ()), labels)))
            # An image with no file stands for its own empty labels.
            sample = Sample("", image, path if path in rows else image, shapes=shapes)
            parts.append((split, Split([sample], [])))
        except ValueError as error:
            parts.append((split, Split([], [f"{path}, {error}."])))
    layout = layout_of_shapes("YOLO", parts, legend, boxes)
    if UNSPLIT not in layout.splits:
        return layout
    listed = listed_splits(root, layout.splits[UNSPLIT], root / "images")
    return layout._replace(splits=listed) if len(listed) > 1 else layout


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
