"""The LaRS benchmark's scores of obstacle detection. Its sizes are in pixels of the label."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from ..io.masks import read_mask, value_rgb
from ..utils.errors import InputError

_OBSTACLE, _WATER = 0, 1
_STATIC_CATEGORY, _DYNAMIC_CATEGORIES = 1, (11, 12, 13, 14, 15, 16, 17, 19)
_OBJECT_GROWTH, _EDGE_GROWTH, _WATER_SHRINKAGE = 7, 11, 21
_COVERAGE = 0.7


class ObstacleCounts(NamedTuple):
    found: int
    missed: int
    false_alarms: int
    edge_right: int
    edge_pixels: int


def read_panoptic(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Where static obstacles are, and a number from 1 for each dynamic one."""
    mask = read_mask(path)
    categories = np.array([value_rgb(value)[0] for value in mask.colours or mask.values])
    dynamic = np.isin(categories, _DYNAMIC_CATEGORIES)
    return mask.paint(categories == _STATIC_CATEGORY), mask.paint(dynamic.cumsum() * dynamic)


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


def _grown(area: np.ndarray, side: int) -> np.ndarray:
    return cv2.dilate(area.astype(np.uint8), _square(side)) > 0


def count_obstacles(
    predicted: np.ndarray, labels: np.ndarray, static: np.ndarray, objects: np.ndarray
) -> ObstacleCounts:
    """Count one frame. `static` and `objects` are from `read_panoptic`."""
    if static.shape != labels.shape:
        raise InputError(f"A panoptic mask is {static.shape}, but its semantic one {labels.shape}.")
    alarm, water = predicted == _OBSTACLE, labels == _WATER
    covering, reach = alarm & ~static, _OBJECT_GROWTH // 2
    hits = []
    for number, box in enumerate(ndimage.find_objects(objects), 1):
        if box is not None:
            near = tuple(slice(max(side.start - reach, 0), side.stop + reach) for side in box)
            own = objects[near] == number
            hits.append(
                (covering[near] & _grown(own, _OBJECT_GROWTH)).sum() > _COVERAGE * own.sum()
            )

    open_water = cv2.erode(water.astype(np.uint8), _square(_WATER_SHRINKAGE)) & alarm
    edge = _grown(static, _EDGE_GROWTH) & _grown(water, _EDGE_GROWTH) & (static | water)
    edge &= ~_grown(objects > 0, _OBJECT_GROWTH)
    return ObstacleCounts(
        found=int(sum(hits)),
        missed=len(hits) - int(sum(hits)),
        false_alarms=cv2.connectedComponents(open_water, connectivity=8)[0] - 1,
        edge_right=int((predicted == labels)[edge].sum()),
        edge_pixels=int(edge.sum()),
    )


def obstacle_scores(frames: list[ObstacleCounts], mean_iou: float) -> dict[str, float]:
    """Percentages from the counts of all frames together, and those counts."""
    total = ObstacleCounts(*map(sum, zip(*frames, strict=True)))

    def percent(part: int, whole: int) -> float:
        return 100 * part / whole if whole else 0.0

    f1 = percent(2 * total.found, 2 * total.found + total.missed + total.false_alarms)
    return {
        "WaterEdgeAccuracy": percent(total.edge_right, total.edge_pixels),
        "Precision": percent(total.found, total.found + total.false_alarms),
        "Recall": percent(total.found, total.found + total.missed),
        "F1": f1,
        "Q": mean_iou * f1 / 100,
        "TP": total.found,
        "FP": total.false_alarms,
        "FN": total.missed,
    }
