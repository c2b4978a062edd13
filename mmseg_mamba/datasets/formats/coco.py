"""COCO's JSON, as CVAT, Roboflow and the dataset itself lay it out."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...io.shapes import Shape, Shapes
from ...utils.errors import InputError
from ...utils.labels import IGNORED
from ..samples import Sample, Split
from .layout import (
    ImageFinder,
    Layout,
    class_ids,
    files_near,
    layout_of_shapes,
    only_boxes,
    read_json,
    split_in,
    split_of_folder,
)

_USUAL_NAME = re.compile(r"^instances_|\.coco\.json$")
# The dataset's files for other tasks.
_OTHER_TASKS = re.compile(r"(captions|person_keypoints|panoptic|image_info|stuff)_")


def recognise(root: Path) -> Layout | None:
    files = [path for path in files_near(root, ".json") if _may_be_coco(path)]
    files = [path for path in files if not _OTHER_TASKS.match(path.name)] or files
    contents = {path: own for path in files if (own := _content(path, path.stat().st_ctime_ns))}
    if not contents:
        return None
    try:
        ids, legend = class_ids((n for own in contents.values() for n in _classes(own)), files[0])
    except (KeyError, TypeError) as error:
        raise InputError(f"The categories in {root} are not COCO's: {error!r}.") from None
    annotations = [each for own in contents.values() for each in own.get("annotations", ())]
    boxes = sum(not each.get("segmentation") for each in annotations)
    if annotations and boxes == len(annotations):
        raise only_boxes(files[0])
    finder = ImageFinder(root)
    parts: list[tuple[str, Split]] = []
    for path, content in contents.items():
        split = split_in(path.relative_to(root).parts)
        try:
            parts += _samples(path, content, ids, finder, split)
        except InputError as error:
            parts.append((split, Split([], [str(error)])))
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            parts.append((split, Split([], [f"{path} is not as COCO has it: {error!r}."])))
    return layout_of_shapes("COCO", parts, legend, boxes)


def _may_be_coco(path: Path) -> bool:
    """From its name or its start, so that thousands of LabelMe's files are not parsed twice."""
    with path.open("rb") as file:
        head = file.read(4096)
    has_keys = re.search(rb'"(images|categories|annotations|licenses|info)"', head)
    return bool(_USUAL_NAME.search(path.name) or has_keys) and b'"shapes"' not in head


@lru_cache(maxsize=4)  # a run opens its folder several times
def _content(path: Path, version: int) -> Mapping[str, Any] | None:
    content = read_json(path)
    return (
        content
        if isinstance(content, dict) and {"images", "categories"} <= content.keys()
        else None
    )


def _classes(content: Mapping[str, Any]) -> list[str]:
    """In the order of their ids. Roboflow adds one that only heads the others."""
    categories = sorted(content["categories"], key=lambda category: category["id"])
    heads = {each.get("supercategory") for each in categories}
    used = {each["category_id"] for each in content.get("annotations", ())}
    return [
        str(c["name"])
        for c in categories
        if c["id"] in used or not (c["name"] in heads and c.get("supercategory") == "none")
    ]


def _shape(annotation: Mapping[str, Any], label: int, size: tuple[int, int]) -> Shape:
    drawn = annotation.get("segmentation")
    if not drawn:
        left, top, width, height = annotation["bbox"]
        return Shape.of_box(IGNORED, left, top, left + width, top + height)
    if isinstance(drawn, list):
        return Shape.of_outlines(label, drawn if isinstance(drawn[0], list) else [drawn])
    counts = drawn["counts"]
    if tuple(drawn["size"]) != size or (
        isinstance(counts, list) and (sum(counts) != size[0] * size[1] or min(counts) < 0)
    ):
        raise ValueError(
            f"the run lengths of annotation {annotation.get('id')} don't fit its image"
        )
    return Shape(
        label, runs=counts.encode() if isinstance(counts, str) else tuple(map(int, counts))
    )


def _samples(
    path: Path, content: Mapping[str, Any], ids: Mapping[str, int], finder: ImageFinder, split: str
) -> Iterator[tuple[str, Split]]:
    """Each with its split, which the file or else the image's folder names."""
    names = {category["id"]: str(category["name"]) for category in content["categories"]}
    by_image = defaultdict(list)
    for annotation in content.get("annotations", ()):
        by_image[str(annotation["image_id"])].append(annotation)
    for entry in content["images"]:
        size = int(entry["height"]), int(entry["width"])
        items = (
            _shape(each, ids[names[each["category_id"]]], size)
            for each in by_image[str(entry["id"])]
        )
        if image := finder.find(entry["file_name"], path, split):
            shapes = Shapes(tuple(items), size) if "annotations" in content else None
            sample = Sample("", image, path if shapes else None, shapes=shapes)
            yield split or split_of_folder(image, finder.root), Split([sample], [])
        else:
            missing = f"{path} names the image {entry['file_name']}, which is not in {finder.root}."
            yield split, Split([], [missing])
