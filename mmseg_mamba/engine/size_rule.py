"""Sets the size at which a network sees pictures, in a config that leaves it to the data."""

import numpy as np
from mmengine.config import Config, ConfigDict

from ..geo.tiling import usual_stride
from .card import RESIZING_STEPS
from .configs import dataset_of, pipelines_of

_DEFAULT_CROP = (512, 512)


def fit_size_rule(config: Config, resize: tuple[int, ...] | None) -> None:
    """Whole pictures at `resize`; without it, the recipe's crops and tiles of the same size."""
    preprocessor = config.model.data_preprocessor
    testing = config.model.test_cfg = config.model.get("test_cfg") or ConfigDict()
    if resize is None:
        steps = dataset_of(config.train_dataloader).pipeline
        crops = (step.crop_size for step in steps if step["type"] == "RandomCrop")
        # No larger than the pictures, or the network would learn mostly from padding.
        largest = [side + -side % 32 for side in config.data_facts.largest_picture]
        crop = tuple(np.minimum(next(crops, _DEFAULT_CROP), largest).tolist())
        config.model.test_cfg = {
            "mode": "slide",
            "crop_size": crop,
            "stride": tuple(map(usual_stride, crop)),
            **testing,
        }
        preprocessor.update(size=crop, size_divisor=None)
        _set_crops(config, crop)
        return

    config.model.test_cfg = {"mode": "whole", **testing}
    divisor = (preprocessor.get("test_cfg") or {}).get("size_divisor", 1)
    preprocessor.update(size=tuple(side + -side % divisor for side in resize), size_divisor=None)
    trained_on = [config.get("train_pipeline"), dataset_of(config.train_dataloader).pipeline]
    for pipeline in pipelines_of(config):
        kinds = [step["type"] for step in pipeline]
        # Scores are taken at the label's own size, so only training resizes the labels.
        in_training = any(pipeline is other for other in trained_on)
        kind, after = ("AlignedResize", "LoadLabels") if in_training else ("Resize", "LoadBands")
        if not set(RESIZING_STEPS) & set(kinds):
            step = ConfigDict(type=kind, scale=resize[::-1], keep_ratio=False)
            pipeline.insert(kinds.index(after) + 1, step)
    _set_crops(config, resize)


def _set_crops(config: Config, size: tuple[int, ...]) -> None:
    for step in (step for pipeline in pipelines_of(config) for step in pipeline):
        if step["type"] == "RandomCrop":
            step["crop_size"] = size
