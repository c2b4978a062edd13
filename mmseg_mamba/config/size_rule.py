"""Chooses the size at which a network sees images, for a recipe that leaves it to the data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from mmengine.config import Config

from ..datasets.check.reading import Reading
from ..datasets.check.viewpoint import are_cut_outs, camera_evidence, has_small_class
from ..input_spec import InputSpec, Size
from ..utils.console import say
from ..utils.errors import InputError
from ..utils.tiling import usual_stride
from .load import dataset_of, is_folder_dataset, loaders_of
from .pipelines import (
    DEFAULT_CROP,
    add_augmentation,
    apply_crop,
    apply_size_rule,
    has_crop,
    stated_crop,
    stated_spec,
    training_size,
)

# An image is seen whole in at most this many times the pixels of a crop.
_WHOLE_CROPS, _WHOLE_CROPS_WITH_DETAIL = 1.125, 2.65
_CUT_OUT_SCALE = 1.5  # of the crop's sides
_STEP = 32  # sides are multiples of this, which every network's strides divide
_NATIVE = "native"


def is_size_rule_open(config: Config) -> bool:
    return "mode" not in (config.model.get("test_cfg") or {})


def use_size(config: Config, size: Sequence[int | str] | str) -> None:
    """Apply `--size`."""
    words = [size] if isinstance(size, str) else list(map(str, size))
    is_pair = len(words) == 2 and all(word.isdecimal() and int(word) > 0 for word in words)
    if not is_pair and words != [_NATIVE]:
        raise InputError(f"--size takes HEIGHT WIDTH or native, not {' '.join(words)}.")
    has_folder = any(is_folder_dataset(dataset_of(loader)) for loader in loaders_of(config))
    if not (is_size_rule_open(config) and has_folder) or stated_spec(config).resize:
        raise InputError(f"{config.filename} states its own size, so --size can't change it.")
    config.input_size = tuple(map(int, words)) if is_pair else _NATIVE


def complete_size_rule(config: Config, spec: InputSpec, declared: Size | None) -> InputSpec:
    """Fill in the gaps of a recipe that states whether its network runs whole or in tiles."""
    if declared and (
        spec.resize or not has_crop(config) or config.get("runner_type") == "PixelRunner"
    ):
        if list(declared) != spec.resize:
            say("The recipe states its own size, which is used in place of dataset.yaml's resize.")
        declared = None
    if declared:
        spec = replace(spec, resize=list(declared))
        apply_size_rule(config, spec, _crop_within(config, declared))
    else:
        apply_crop(config, spec, training_size(config))
    add_augmentation(config, "camera")  # the steps that suit any viewpoint
    return spec


class _Choice(NamedTuple):
    resize: Size | None  # None is native scale
    crop: Size | None  # in training, of the resized image
    reason: str


def fit_size_rule(
    config: Config,
    spec: InputSpec,
    readings: Sequence[Reading],
    declared: Size | None,
    resumed: InputSpec | None,
) -> InputSpec:
    """Choose between whole images and crops at native scale, apply the choice, and announce it.

    `--size` comes first, then the `declared` size of dataset.yaml, and then what the images show.
    """
    given, frames = config.pop("input_size", None), camera_evidence(readings)
    if given is not None:
        size = None if given == _NATIVE else given
        choice = _Choice(size, size and _crop_within(config, size), "--size says so")
    elif declared is not None:
        choice = _Choice(declared, _crop_within(config, declared), "dataset.yaml says so")
    else:
        choice = _from_images(config, spec, readings, frames)
        if resumed and spec.resize is None and resumed.resize != choice.resize:
            choice = _Choice(resumed.resize, resumed.resize, "the run began so")

    if choice.resize is None or choice.crop is None:
        spec, crop = _with_tiles(config, spec)
        summary = f"{crop[0]}x{crop[1]} crops and tiles at native scale"
    else:
        spec, crop = replace(spec, resize=spec.resize or list(choice.resize)), tuple(choice.crop)
        summary = f"whole images at {choice.resize[0]}x{choice.resize[1]}"
    apply_size_rule(config, spec, crop)
    add_augmentation(config, "camera" if frames else "overhead")
    say(f"Size: {summary}, since {choice.reason}.")
    return spec


def _from_images(
    config: Config, spec: InputSpec, readings: Sequence[Reading], frames: str | None
) -> _Choice:
    assert spec.median_size is not None
    if spec.resize is not None:
        return _Choice(None, None, "the recipe resizes the images itself")
    crop, crops = stated_crop(config) or DEFAULT_CROP, has_crop(config)
    if frames:
        reason = f"{frames}, as a camera's frames do"
        if not has_small_class(readings):
            size = _shrunk(spec.median_size, _WHOLE_CROPS * math.prod(crop))
            return _Choice(size, _crop_within(config, size), reason)
        size = _shrunk(spec.median_size, _WHOLE_CROPS_WITH_DETAIL * math.prod(crop))
        sample = np.minimum(crop, size).tolist() if crops else size
        return _Choice(size, sample, f"{reason}, and a small class needs detail")
    are_small = math.prod(spec.median_size) <= _WHOLE_CROPS_WITH_DETAIL * math.prod(crop)
    if crops and are_small and are_cut_outs(readings):
        size = [_rounded(side * _CUT_OUT_SCALE) for side in crop]
        return _Choice(size, crop, "the images are small and of many sizes, as if cut to a subject")
    return _Choice(None, None, "the images look like views from above")


def _crop_within(config: Config, size: Size) -> Size:
    """The whole of an image that is resized to `size`, unless the recipe states a crop."""
    crop = stated_crop(config) if has_crop(config) else None
    return tuple(np.minimum(crop or size, size).tolist())


def _shrunk(size: Size, pixels: float) -> Size:
    scale = min(math.sqrt(pixels / math.prod(size)), 1)
    return [_rounded(side * scale) for side in size]


def _rounded(side: float) -> int:
    return max(round(side / _STEP), 1) * _STEP


def _with_tiles(config: Config, spec: InputSpec) -> tuple[InputSpec, tuple[int, ...]]:
    """Tiles of the recipe's crop, cut down to the images so that little of them is padding."""
    assert spec.largest_size is not None
    largest = [side + -side % _STEP for side in spec.largest_size]
    crop = tuple(np.minimum(stated_crop(config) or DEFAULT_CROP, largest).tolist())
    stated = config.model.get("test_cfg") or {}
    stride = stated.get("stride", tuple(map(usual_stride, crop)))
    return replace(spec, tile=stated.get("crop_size", crop), stride=stride), crop
