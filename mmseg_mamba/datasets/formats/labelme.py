"""LabelMe's JSON file for each image, which may hold the image too."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...io.image_files import MAX_PIXELS
from ...io.shapes import Shape, Shapes
from ..samples import Sample, Split
from .layout import (
    ImageFinder,
    Layout,
    class_ids,
    files_near,
    layout_of_shapes,
    only_boxes,
    read_json,
    split_of_folder,
)

_CIRCLE = np.stack([f(np.linspace(0, 2 * np.pi, 64, endpoint=False)) for f in (np.cos, np.sin)], 1)
_OWN_KEY = re.compile(rb'"(shapes|imagePath|imageData)"')
_WITH_AREA = ("polygon", "rectangle", "oriented_rectangle", "rotation", "circle", "mask")


def recognise(root: Path) -> Layout | None:
    contents: dict[Path, dict[str, Any]] = {}
    for path in files_near(root, ".json"):
        with path.open("rb") as file:
            if not _OWN_KEY.search(file.read(4096)):
                continue
        if isinstance(content := read_json(path), dict) and isinstance(content.get("shapes"), list):
            contents[path] = content | {"imageData": bool(content.get("imageData"))}
    if not contents:
        return None
    drawn = [
        shape for own in contents.values() for shape in own["shapes"] if isinstance(shape, dict)
    ]
    areas = [shape for shape in drawn if _kind(shape) in _WITH_AREA]
    if areas and all(_kind(shape) == "rectangle" for shape in areas):
        raise only_boxes(root)
    ids, legend = class_ids(sorted({_name(shape) for shape in areas}), root)
    finder, parts = ImageFinder(root), []
    for path, content in contents.items():
        split = split_of_folder(path, root)
        try:
            own = _sample(path, content, ids, finder, split)
            for sample in own.samples:
                split = split or split_of_folder(sample.image, root)
            parts.append((split, own))
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError, cv2.error) as error:
            parts.append((split, Split([], [f"{path} is not as LabelMe writes it: {error!r}."])))
    layout = layout_of_shapes("LabelMe", parts, legend)
    notes = list(layout.notes)
    if len(areas) < len(drawn):
        notes.append(
            f"{len(drawn) - len(areas)} line(s) and point(s) have no area, and are not drawn."
        )
    return layout._replace(notes=notes)


def _name(shape: Mapping[str, Any]) -> str:
    return str(shape.get("label") or "").strip()


def _kind(shape: Mapping[str, Any]) -> str:
    return shape.get("shape_type") or "polygon"


def _sample(
    path: Path, content: Mapping[str, Any], ids: Mapping[str, int], finder: ImageFinder, split: str
) -> Split:
    written = str(content.get("imagePath") or "")
    # Files are often renamed in pairs, which leaves the old name inside.
    renamed = path.with_suffix(Path(written).suffix)
    image = renamed if renamed != path and renamed.is_file() else finder.find(written, path, split)
    image = image or (path if content["imageData"] else None)
    if image is None:
        return Split([], [f"{path} names the image {written}, which is not in {finder.root}."])
    size = int(content["imageHeight"]), int(content["imageWidth"])
    areas = (shape for shape in content["shapes"] if _kind(shape) in _WITH_AREA)
    items = tuple(_shape(shape, ids[_name(shape)], size) for shape in areas)
    return Split([Sample("", image, path, shapes=Shapes(items, size))], [])


def _shape(shape: Mapping[str, Any], label: int, size: tuple[int, int]) -> Shape:
    points = np.array(shape["points"], float).reshape(-1, 2)
    if _kind(shape) == "rectangle":
        return Shape.of_box(label, *points.min(0), *points.max(0))
    if _kind(shape) == "circle":
        centre, on_rim = points
        return Shape.of_outlines(label, [centre + np.hypot(*(on_rim - centre)) * _CIRCLE])
    if _kind(shape) != "mask":
        return Shape.of_outlines(label, [points])
    from pycocotools import mask as coco

    if size[0] * size[1] > MAX_PIXELS:
        raise ValueError("its image is too large")
    patch = cv2.imdecode(
        np.frombuffer(base64.b64decode(shape["mask"]), np.uint8), cv2.IMREAD_GRAYSCALE
    )
    moved = np.column_stack([np.eye(2), points.min(0).astype(int)])
    whole = cv2.warpAffine((patch > 0).astype(np.uint8), moved, size[::-1], flags=cv2.INTER_NEAREST)
    return Shape(label, runs=coco.encode(np.asfortranarray(whole))["counts"])
