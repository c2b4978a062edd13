"""Labels that are outlines or run lengths, and are drawn as they are read."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..utils.errors import InputError
from ..utils.labels import IGNORED
from .image_files import MAX_PIXELS

_FARTHEST = 4  # image sides outside the image; drawing a side takes memory for all its length


class Shape(NamedTuple):
    label: int
    outlines: tuple[bytes, ...] = ()  # each of float32 x and y in turn
    runs: bytes | tuple[int, ...] = b""  # COCO's, compressed or not

    @classmethod
    def of_outlines(cls, label: int, outlines: Iterable[Any]) -> "Shape":
        """Raises ValueError unless they are pairs of numbers. One of under three has no area."""
        points = [np.asarray(outline, np.float32).reshape(-1, 2) for outline in outlines]
        if not all(np.isfinite(each).all() for each in points):
            raise ValueError("a point is not finite")
        return cls(label, tuple(each.tobytes() for each in points if len(each) >= 3))

    @classmethod
    def of_box(cls, label: int, left: float, top: float, right: float, bottom: float) -> "Shape":
        return cls.of_outlines(label, [[left, top, right, top, right, bottom, left, bottom]])


@dataclass(frozen=True, repr=False)
class Shapes:
    """One image's. With no `size`, their coordinates are shares of the image's sides."""

    items: tuple[Shape, ...]
    size: tuple[int, int] | None = None

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(repr((self.items, self.size)).encode()).hexdigest()[:32]

    def __repr__(self) -> str:
        return f"Shapes({self._digest})"

    def draw(self, image_size: Sequence[int], source: Path) -> np.ndarray:
        """Class ids on a ground of 0. Smaller shapes lie on top, and ignored ones beneath all."""
        from pycocotools import mask as coco

        height, width = self.size or image_size
        if not 0 < height * width <= MAX_PIXELS:
            raise InputError(f"{source} gives an image the size {width}x{height}.")
        sides, patches = np.array([width, height]), []
        for label, outlines, runs in self.items:
            if outlines:
                points = (np.frombuffer(each, np.float32).reshape(-1, 2) for each in outlines)
                placed = [each * (1 if self.size else sides) for each in points]
                patches.append((label, *_patch(placed, sides)))
            elif runs:
                rle = {"size": [height, width], "counts": runs}
                rle = rle if isinstance(runs, bytes) else coco.frPyObjects(rle, height, width)
                patches.append((label, 0, 0, rle))
        patches.sort(key=lambda patch: (patch[0] != IGNORED, -int(coco.area(patch[-1]))))
        canvas = np.zeros((height, width), np.uint8, "F")
        for label, left, top, rle in patches:
            rows, columns = rle["size"]
            try:
                covered = coco.decode(rle).view(bool)
            except ValueError:
                raise InputError(f"{source} has run lengths that don't fit their image.") from None
            np.copyto(canvas[top : top + rows, left : left + columns], label, where=covered)
        return cv2.transpose(canvas.T)


def _patch(outlines: Sequence[np.ndarray], sides: np.ndarray) -> tuple[int, int, Any]:
    """The left and top of the outlines' box, and their run lengths within it."""
    from pycocotools import mask as coco

    near = [each.astype(float).clip(-_FARTHEST * sides, _FARTHEST * sides) for each in outlines]
    points = np.concatenate(near)
    corner = points.min(0).astype(int).clip(0, sides - 1)
    width, height = ((points.max(0).astype(int) + 2).clip(corner + 1, sides) - corner).tolist()
    parts = coco.frPyObjects([(each - corner).ravel().tolist() for each in near], height, width)
    return corner[0], corner[1], coco.merge(parts)
