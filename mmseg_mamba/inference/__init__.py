"""Running trained models on pictures."""

from .predictor import Predictor

__all__ = ["Predictor"]
