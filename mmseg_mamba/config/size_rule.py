"""Chooses the size at which a network sees images, for a recipe that leaves it to the data."""

from dataclasses import replace

import numpy as np
from mmengine.config import Config

from ..input_spec import InputSpec, Size
from ..utils.tiling import usual_stride
from .pipelines import apply_size_rule, stated_crop

_DEFAULT_CROP = (512, 512)


def is_size_rule_open(config: Config) -> bool:
    return "mode" not in (config.model.get("test_cfg") or {})


def fit_size_rule(config: Config, spec: InputSpec, resize: Size | None) -> InputSpec:
    """Whole images at `resize`; without it, the recipe's crops, and tiles of the same size."""
    if resize is not None:
        crop, spec = tuple(resize), replace(spec, resize=spec.resize or list(resize))
    else:
        assert spec.largest_size is not None
        # No larger than the images, or the network would learn mostly from padding.
        largest = [side + -side % 32 for side in spec.largest_size]
        crop = tuple(np.minimum(stated_crop(config) or _DEFAULT_CROP, largest).tolist())
        stated = config.model.get("test_cfg") or {}
        stride = stated.get("stride", tuple(map(usual_stride, crop)))
        spec = replace(spec, tile=stated.get("crop_size", crop), stride=stride)
    apply_size_rule(config, spec, crop)
    return spec
