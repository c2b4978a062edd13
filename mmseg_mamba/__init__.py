"""Mamba segmentation for MMSegmentation. Importing this package registers every part of it."""

from . import compat  # isort: skip  (MMSeg imports only after it)
from . import datasets, engine, evaluation, models, ops
from .errors import InputError
from .inference import Predictor
from .version import __version__

__all__ = [
    "InputError",
    "Predictor",
    "__version__",
    "compat",
    "datasets",
    "engine",
    "evaluation",
    "models",
    "ops",
]
