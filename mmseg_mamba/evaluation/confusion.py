"""The confusion matrix, and every score that we report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..utils.errors import InputError
from ..utils.labels import IGNORED

# A class's pixel accuracy (PA) is its recall, and its Dice is its F1; papers use all four names.
CLASS_SCORES = ("IoU", "Precision", "Recall", "F1", "Dice", "PA", "Kappa")

_BLOCK = 2**20  # pixels counted at once, to keep the index array small


def confusion_matrix(
    labels: np.ndarray, predicted: np.ndarray, classes: int, source: object = "The mask"
) -> np.ndarray:
    """int64 pixel counts, `[true class, predicted class]`, without those labelled 255."""
    if labels.shape != predicted.shape:
        raise InputError(f"{source} is {labels.shape}, but the prediction is {predicted.shape}.")
    labels, predicted = labels.ravel(), predicted.ravel()
    matrix = np.zeros(classes**2, np.int64)
    for start in range(0, labels.size, _BLOCK):
        counted = labels[start : start + _BLOCK] != IGNORED
        true, guess = (ids[start : start + _BLOCK][counted] for ids in (labels, predicted))
        for ids, what in (true, "holds"), (guess, "was predicted as"):
            if ids.size and not 0 <= ids.min() <= ids.max() < classes:
                wrong = ids.max() if ids.max() >= classes else ids.min()
                raise InputError(f"{source} {what} {wrong}, but there are {classes} classes.")
        matrix += np.bincount(
            true.astype(np.intp) * classes + guess.astype(np.intp), None, classes**2
        )
    return matrix.reshape(classes, classes)


def scores(matrix: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """Percentages: `mIoU` and the other means, `PixelAccuracy`, `Kappa`, `ForegroundMIoU`
    (without class 0), and `classes[name]`.

    A score that is undefined is None, and left out of its mean: all of a class that is neither
    labelled nor predicted, and the recall of one that is not labelled.
    """
    counts = matrix.astype(np.float64)  # only now: products of counts overflow int64
    right, labelled, predicted, total = (
        counts.diagonal(),
        counts.sum(1),
        counts.sum(0),
        counts.sum(),
    )
    either = labelled + predicted
    with np.errstate(divide="ignore", invalid="ignore"):
        recall, f1 = right / labelled, 2 * right / either
        precision = np.where(either > 0, right / np.maximum(predicted, 1), np.nan)
        by_chance = labelled * predicted / total
        class_kappa = 2 * (right - by_chance) / (either - 2 * by_chance)
        columns = (right / (either - right), precision, recall, f1, f1, recall, class_kappa)
        overall = {
            "PixelAccuracy": right.sum() / total,
            "ForegroundMIoU": _defined_mean(columns[0][1:]),
            "Kappa": (right.sum() - by_chance.sum()) / (total - by_chance.sum()),
        }
    table = dict(zip(CLASS_SCORES, columns, strict=True))
    means = {f"m{score}": _defined_mean(values) for score, values in table.items()}
    classes = {
        name: {score: _percent(values[index]) for score, values in table.items()}
        for index, name in enumerate(names)
    }
    return {**{k: _percent(value) for k, value in (means | overall).items()}, "classes": classes}


def _defined_mean(values: np.ndarray) -> float:
    return np.nan if np.isnan(values).all() else float(np.nanmean(values))


def _percent(share: Any) -> float | None:
    return None if np.isnan(share) else 100 * float(share)
