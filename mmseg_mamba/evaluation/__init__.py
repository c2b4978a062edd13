"""Scores of predicted masks."""

from .confusion import confusion_matrix, scores
from .metric import ConfusionMetric

__all__ = ["ConfusionMetric", "confusion_matrix", "scores"]
