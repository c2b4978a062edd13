"""A drawn task that only far context can solve, to show that a network's scan does work.

All the blobs of an image look the same. Their class is set by the colour of one small marker in a
corner. This trains a config on such images, and prints the share of new blobs that it gets right.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import mmseg_mamba
from mmseg_mamba.config.load import load_config
from mmseg_mamba.utils.process import quieten_libraries, reuse_freed_memory

MARKER, MARKER_COLOURS = 16, {1: (220, 40, 40), 2: (40, 40, 220)}
BLOBS, RADIUS = 8, 12
CLASSES = "classes: {background: 0, by_red: 1, by_blue: 2}"

# LDMNet's neck and scan on the default encoder. LDMNet's own backbone pools the whole image, so it
# would not need the scan.
MAMBA_2 = {
    "model.neck": dict(
        _delete_=True,
        type="LDMNeck",
        in_channels=(80, 160),
        merge=None,
        scan=load_config("quick/ldmnet").model.neck.scan,
    ),
    "model.decode_head.in_channels": (16, 40, 80),
}


def draw(
    random: np.random.Generator, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An image, its mask, and the row and column of each blob's centre."""
    image, mask = random.integers(70, 110, (*size, 3), np.uint8), np.zeros(size, np.uint8)
    label, margin = int(random.integers(1, 3)), MARKER + RADIUS
    centres = random.integers(margin, np.subtract(size, RADIUS), (BLOBS, 2))
    for row, column in centres.tolist():
        cv2.circle(image, (column, row), RADIUS, (200, 200, 200), -1)
        cv2.circle(mask, (column, row), RADIUS, label, -1)
    image[:MARKER, :MARKER] = MARKER_COLOURS[label]
    return image, mask, centres


def write_dataset(root: Path, size: tuple[int, int], random: np.random.Generator) -> None:
    for index in range(400):
        for folder, pixels in zip(("images", "masks"), draw(random, size), strict=False):
            (root / folder / "train").mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / folder / f"train/{index}.png", compress_level=1)
    (root / "dataset.yaml").write_text(CLASSES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", default="auto/small")
    parser.add_argument("--size", type=int, nargs=2, default=(96, 768))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--mamba-2", action="store_true", help="use LDMNet's neck and mixer")
    parser.add_argument("--work-dir", type=Path, help="keep the run here")
    arguments = parser.parse_args()
    quieten_libraries()
    reuse_freed_memory()
    size, random = tuple(arguments.size), np.random.default_rng(arguments.seed)
    options = {"randomness.seed": arguments.seed, **(MAMBA_2 if arguments.mamba_2 else {})}
    with tempfile.TemporaryDirectory() as scratch:
        data, work_dir = Path(scratch, "data"), arguments.work_dir or Path(scratch, "run")
        write_dataset(data, size, random)
        run = mmseg_mamba.train(
            arguments.config, data=data, size=size, work_dir=work_dir, cfg_options=options
        )
        predictor = mmseg_mamba.Predictor(run.model)
    right = []
    for _ in range(100):
        image, mask, centres = draw(random, size)
        right += list((predictor(image) == mask)[tuple(centres.T)])
    print(f"{np.mean(right):.1%} of {len(right)} blobs are right")


if __name__ == "__main__":
    main()
