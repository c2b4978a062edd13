"""Mamba segmentation for MMSegmentation. Importing this package registers every part of it."""

import gc

# torch and MMSeg make 300,000 objects that all stay. Searching them for garbage only takes time.
_collecting = gc.isenabled()
gc.disable()
try:
    from . import compat  # isort: skip  (MMSeg imports only after it)
    from . import datasets, evaluation, models, ops, training
    from .api import (
        areas,
        benchmark,
        change,
        check,
        compare,
        demo,
        export,
        info,
        predict,
        score,
        test,
        tile,
        train,
    )
    from .inference import Predictor
    from .utils.errors import IncompleteError, InputError, InputWarning
    from .version import __version__
finally:
    if not gc.get_freeze_count():  # this makes them old without a search
        gc.freeze()
        gc.unfreeze()
    if _collecting:
        gc.enable()

__all__ = [
    "IncompleteError", "InputError", "InputWarning", "Predictor", "__version__", "areas",
    "benchmark", "change", "check", "compare", "compat", "datasets", "demo", "evaluation", "export",
    "info", "models", "ops", "predict", "score", "test", "tile", "train", "training",
]  # fmt: skip
