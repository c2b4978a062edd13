"""Scores of predicted masks."""

from .confusion import confusion_matrix, scores
from .metric import ConfusionMetric
