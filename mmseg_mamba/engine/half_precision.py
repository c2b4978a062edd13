"""Finds out, on validation pictures, whether a trained model may run in a 16-bit type."""

from collections.abc import Iterable, Mapping

import numpy as np
from torch import Tensor

from ..compat import usable_device
from ..datasets.pictures import Picture
from ..evaluation import confusion_matrix, scores
from ..inference import Predictor
from ..inference.engine import native_half_types
from ..model_file import ModelCard

# Stricter than the 99.9% and 0.3 points that are promised, since this sees a sample.
_LEAST_AGREEMENT, _LARGEST_IOU_CHANGE = 0.9995, 0.2


def check_half_precision(
    card: ModelCard, weights: Mapping[str, Tensor], samples: Iterable[tuple[Picture, np.ndarray]]
) -> dict[str, bool]:
    """For each half type of this device, whether it keeps the masks and every class's IoU."""
    names = ["float32", *native_half_types(usable_device(None))]
    if len(names) == 1:
        return {}
    predictors = [Predictor.from_card(card, weights, "The model", None, name) for name in names]
    classes = len(card.classes)
    matrices, same = np.zeros((len(names), classes, classes), np.int64), np.zeros(len(names))
    for picture, labels in samples:
        masks = [predictor.segment(picture) for predictor in predictors]
        matrices += [confusion_matrix(labels, mask, classes) for mask in masks]
        same += [np.count_nonzero(mask == masks[0]) for mask in masks]
    ious = np.array(
        [
            [row["IoU"] or 0 for row in scores(each, card.classes)["classes"].values()]
            for each in matrices
        ]
    )
    safe = (same >= _LEAST_AGREEMENT * same[0]) & (
        np.abs(ious - ious[0]).max(1) <= _LARGEST_IOU_CHANGE
    )
    return dict(zip(names[1:], safe[1:].tolist(), strict=True))
