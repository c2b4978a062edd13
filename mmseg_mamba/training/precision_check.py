"""Finds out, on validation images, whether a trained model may run in a 16-bit type."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from ..compat import native_half_types, usable_device
from ..evaluation import confusion_matrix, scores
from ..inference import Predictor
from ..io.images import LoadedImage
from ..model_file import ModelCard

# Stricter than the 99.9% and 0.3 points that are promised, since this sees a sample.
_LEAST_AGREEMENT, _LARGEST_IOU_CHANGE = 0.9995, 0.2
_LEAST_IN_ONE_IMAGE, FEWEST_IMAGES = 0.995, 16
# Rounding in the first convolutions does the most harm, and they are a small part of the work.
_FLOAT32_LAYERS = (0, 3, 6)

Samples = Iterable[tuple[LoadedImage, np.ndarray]]


def check_half_precision(
    card: ModelCard, weights: Mapping[str, Tensor], samples: Callable[[], Samples]
) -> dict[str, Any]:
    """For the card's `training`: whether each half type of this device keeps the masks and every
    class's IoU, and how many of the first convolutions must stay in float32 for that."""

    def predictor(precision: str, layers: int) -> Predictor:
        tried = replace(card, training={"float32_layers": {precision: layers}})
        return Predictor.from_card(tried, weights, "The model", None, precision)

    names, fewest = native_half_types(usable_device(None)), {}
    exact = predictor("float32", 0)
    for name in names:
        for layers in _FLOAT32_LAYERS:
            if _agree(exact, predictor(name, layers), samples()):
                fewest[name] = layers
                break
    return {"half_precision": {name: name in fewest for name in names}, "float32_layers": fewest}


def _agree(exact: Predictor, half: Predictor, samples: Samples) -> bool:
    classes = len(exact.classes)
    matrices, agreements, sizes = np.zeros((2, classes, classes), np.int64), [], []
    for image, labels in samples:
        masks = exact.segment(image), half.segment(image)
        matrices += [confusion_matrix(labels, mask, classes) for mask in masks]
        agreements.append(np.mean(masks[0] == masks[1]))
        sizes.append(labels.size)
        if agreements[-1] < _LEAST_IN_ONE_IMAGE:
            return False
    if len(sizes) < FEWEST_IMAGES or not matrices[0].sum(1).all():
        return False  # too few images, or a class that none of them holds
    before, after = (
        np.array([row["IoU"] or 0 for row in scores(each, exact.classes)["classes"].values()])
        for each in matrices
    )
    agreement = np.average(agreements, weights=sizes)
    return agreement >= _LEAST_AGREEMENT and abs(after - before).max() <= _LARGEST_IOU_CHANGE
