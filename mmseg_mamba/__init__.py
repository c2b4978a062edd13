"""Mamba segmentation for MMSegmentation. Importing this package registers every part of it."""

import gc

# torch and MMSeg make 300,000 objects that all stay. Searching them for garbage only takes time.
_collecting = gc.isenabled()
gc.disable()
try:
    from . import compat  # isort: skip  (MMSeg imports only after it)
    from . import datasets, engine, evaluation, models, ops
    from .errors import InputError
    from .inference import Predictor
    from .version import __version__
finally:
    if _collecting:
        gc.enable()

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
