"""`check`, and reading a training sample, on the same labels as COCO's polygons and as masks."""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from measure import hardware, print_table, time_interleaved

import mmseg_mamba
from mmseg_mamba.datasets import FolderDataset

HEIGHT, WIDTH, OBJECTS, CORNERS = 480, 640, 7, 24


def write_both(root: Path, count: int) -> None:
    """With no splits, so that `check` also has to find the like images."""
    random, images, annotations = np.random.default_rng(0), [], []
    turns = np.linspace(0, 2 * np.pi, CORNERS, endpoint=False)
    circle = np.c_[np.cos(turns), np.sin(turns)]
    for folder in "polygons/images", "masks/images", "masks/masks":
        (root / folder).mkdir(parents=True)
    for number in range(count):
        name, mask = f"{number}.jpg", np.zeros((HEIGHT, WIDTH), np.uint8)
        pixels = cv2.resize(random.integers(0, 255, (24, 32, 3), np.uint8), (WIDTH, HEIGHT))
        cv2.imwrite(str(root / "polygons/images" / name), pixels)
        os.link(root / "polygons/images" / name, root / "masks/images" / name)
        images.append({"id": number, "file_name": name, "height": HEIGHT, "width": WIDTH})
        for label in random.integers(1, 4, OBJECTS).tolist():
            reach = random.uniform(10, 120) * random.uniform(0.7, 1, (CORNERS, 1))
            points = random.random(2) * (WIDTH, HEIGHT) + reach * circle
            cv2.fillPoly(mask, [points.astype(np.int32)], label)
            drawn = [points.round(2).ravel().tolist()]
            annotations.append({"image_id": number, "category_id": label, "segmentation": drawn})
        cv2.imwrite(str(root / f"masks/masks/{number}.png"), mask)
    categories = [{"id": label, "name": f"class_{label}"} for label in (1, 2, 3)]
    content = {"categories": categories, "images": images, "annotations": annotations}
    (root / "polygons/instances.json").write_text(json.dumps(content))


def seconds_to_check(folder: Path) -> str:
    start = time.perf_counter()
    assert not mmseg_mamba.check(folder, sheet=folder.with_suffix(".png"))["problems"]
    return f"{time.perf_counter() - start:.1f}"


def reader_of(folder: Path) -> Callable[[], object]:
    pipeline = [dict(type="mmseg.LoadBands"), dict(type="mmseg.LoadLabels")]
    dataset = FolderDataset(str(folder), "all", pipeline=pipeline, cache_mb=0)
    indices = cycle(range(len(dataset)))
    return lambda: dataset[next(indices)]


def rows(count: int) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(None):
        os.environ["MMSEG_MAMBA_CACHE"] = scratch
        write_both(Path(scratch), count)
        time.sleep(3)  # fresh files are not cached
        folders = Path(scratch, "polygons"), Path(scratch, "masks")
        checks = {folder: [seconds_to_check(folder) for _ in range(2)] for folder in folders}
        reads = time_interleaved({folder: reader_of(folder) for folder in folders}, "cpu", 15)
    return [[f"{count:,}", folder.name, *checks[folder], str(reads[folder])] for folder in folders]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=(2000, 20_000))
    print_table(
        hardware("cpu"),
        ["Images", "Labels", "First `check`, s", "Second, s", "A sample, ms"],
        (row for count in parser.parse_args().counts for row in rows(count)),
    )


if __name__ == "__main__":
    main()
