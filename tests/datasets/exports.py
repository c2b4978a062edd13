"""The same labelled frames, as each labelling tool and public dataset lays them out."""

import base64
import json

import numpy as np
from PIL import Image

from ..helpers import save

HEIGHT, WIDTH = 40, 64
CLASSES = ["background", "boat", "water"]
COLOURS = np.array([[0, 0, 0], [250, 50, 83], [51, 221, 255]], np.uint8)
SPLITS = {"train": range(5), "val": range(5, 7)}
FRAMES = [(split, number) for split, numbers in SPLITS.items() for number in numbers]


def boxes(number):
    """Class, left, top, right, bottom. The boat lies in the water, though it is listed first."""
    return [(1, 4 + 6 * number, 24, 14 + 6 * number, 32), (2, 0, 12 + number, WIDTH, HEIGHT)]


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def labels(number):
    drawn = np.zeros((HEIGHT, WIDTH), np.uint8)
    for label, left, top, right, bottom in reversed(boxes(number)):
        drawn[top:bottom, left:right] = label
    return drawn


def frame(number):
    noise = np.random.default_rng(number).integers(0, 255, (HEIGHT // 4, WIDTH // 4, 3))
    return (noise.repeat(4, 0).repeat(4, 1) // 2 + COLOURS[labels(number)] // 2).astype(np.uint8)


def write(path, text):
    """As Windows has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())


def _runs(number, label, compressed):
    from pycocotools import mask

    covered = np.asfortranarray(labels(number) == label, np.uint8)
    edges = np.flatnonzero(np.diff(covered.ravel("F"), prepend=0))
    counts = np.diff([0, *edges, covered.size]).tolist()
    return {
        "size": [HEIGHT, WIDTH],
        "counts": mask.encode(covered)["counts"].decode() if compressed else counts,
    }


def _coco(path, numbers, file_name, categories):
    annotations = [
        {
            "id": 10 * number + label, "image_id": number, "category_id": 7 * label, "bbox": box,
            "segmentation": [np.ravel(corners(*box)).tolist()] if number % 3
            else _runs(number, label, number % 2),
        }
        for number in numbers
        for label, *box in boxes(number)
    ]  # fmt: skip
    images = [
        {"id": n, "file_name": file_name.format(n), "height": HEIGHT, "width": WIDTH}
        for n in numbers
    ]
    write(path, json.dumps(dict(categories=categories, images=images, annotations=annotations)))


def coco_of_cvat(root):
    categories = [{"id": 14, "name": "water"}, {"id": 7, "name": "boat"}]
    for split, numbers in SPLITS.items():
        path = root / f"annotations/instances_{split.title()}.json"
        _coco(path, numbers, "C:\\Users\\me\\f{}.png", categories)
        for number in numbers:
            save(root / f"images/{split.title()}/f{number}.png", frame(number))


def coco_of_roboflow(root):
    categories = [{"id": 0, "name": "harbour", "supercategory": "none"}]
    categories += [{"id": 7 * i, "name": CLASSES[i], "supercategory": "harbour"} for i in (1, 2)]
    for folder, numbers in zip(("train", "valid"), SPLITS.values(), strict=True):
        _coco(root / folder / "_annotations.coco.json", numbers, "f{}.png", categories)
        for number in numbers:
            save(root / folder / f"f{number}.png", frame(number))


def labelme(root):
    """Odd frames are only within their JSON file."""
    for split, number in FRAMES:
        image = save(root / split / f"f{number}.png", frame(number))
        (_, *boat), (_, *water) = boxes(number)
        shapes = [
            {"label": "boat", "points": [boat[2:], boat[:2]], "shape_type": "rectangle"},
            {"label": "water", "points": corners(*water), "shape_type": "polygon"},
            {"label": "horizon", "points": [[0, 9], [9, 9]], "shape_type": "line"},
        ]
        content = {
            "version": "5.4.1", "flags": {}, "shapes": shapes, "imagePath": f"..\\a\\{image.name}",
            "imageData": base64.b64encode(image.read_bytes()).decode() if number % 2 else None,
            "imageHeight": HEIGHT, "imageWidth": WIDTH,
        }  # fmt: skip
        write(image.with_suffix(".json"), json.dumps(content, indent=2))
        if number % 2:
            image.unlink()


def _yolo(root, place):
    for split, number in FRAMES:
        save(root / place.format("images", split) / f"f{number}.png", frame(number))
        rows = [
            " ".join(map(str, [label - 1, *(np.array(corners(*box)) / (WIDTH, HEIGHT)).ravel()]))
            for label, *box in boxes(number)
        ]
        write(root / place.format("labels", split) / f"f{number}.txt", "\n".join(rows) + "\n\n")


def yolo(root):
    _yolo(root, "{0}/{1}")
    write(
        root / "dataset.yaml",
        "path: /home/me/boats\ntrain: images/train\nval: images/val\nnames:\n  0: boat\n  1: water",
    )


def yolo_of_roboflow(root):
    _yolo(root, "{1}/{0}")
    write(root / "data.yaml", "train: ../train/images\nnc: 2\nnames: ['boat', 'water']\n")


def yolo_with_lists(root):
    _yolo(root, "{0}")
    write(root / "classes.txt", "boat \nwater\n")
    for split, numbers in SPLITS.items():
        write(root / f"{split}.txt", "".join(f"D:\\data\\images\\f{n}.png\n" for n in numbers))


def _voc(root, mask_of):
    for _, number in FRAMES:
        save(root / f"JPEGImages/f{number}.jpg", frame(number))
        save(root / f"SegmentationClass/f{number}.png", mask_of(labels(number)))
        save(root / f"SegmentationObject/f{number}.png", labels(0))
    for split, numbers in SPLITS.items():
        write(root / f"ImageSets/Segmentation/{split}.txt", "".join(f"f{n}\n" for n in numbers))


def cvat_masks(root):
    _voc(root, lambda ids: COLOURS[ids])
    rows = [f"{name}:{r},{g},{b}::" for name, (r, g, b) in zip(CLASSES, COLOURS, strict=True)]
    write(root / "labelmap.txt", "\n".join(["# label:color_rgb:parts:actions", *rows]))


def voc(root):
    def with_palette(ids):
        image = Image.fromarray(ids).convert("P")
        image.putpalette(COLOURS.tobytes())
        return image

    _voc(root, with_palette)
    write(root / "class_names.txt", "_background_\nboat\nwater")


def roboflow_masks(root):
    for split, number in FRAMES:
        folder = root / split.replace("val", "valid")
        save(folder / f"f{number}.jpg", frame(number))
        save(folder / f"f{number}_mask.png", labels(number))
        write(folder / "_classes.csv", "Pixel Value, Class\n0, background\n1, boat,\n2, water\n,")


def folders(images, masks):
    """Each is a path with fields for the split and the number."""

    def make(root):
        for split, number in FRAMES:
            save(root / images.format(s=split, n=number), frame(number))
            save(root / masks.format(s=split, n=number), labels(number))

    return make
