"""Reads an `InputSpec` from a recipe's pipelines, and writes a complete one into them."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mmengine.config import Config, ConfigDict

from ..input_spec import InputSpec, Size
from ..model_file import network_config
from ..utils.errors import InputError
from .load import as_list, dataset_of, is_folder_dataset, loaders_of, pipelines_of

DEFAULT_CROP = (256, 256)

_LOADING_STEPS = ("LoadBands", "LoadImageFromFile", "LoadLabels", "LoadAnnotations")
_BAND_SETTINGS = ("bands", "band_count", "band_names", "sensor", "obeys_tags")
_RESIZING_STEPS = ("Resize", "AlignedResize")
_RESIZE_SETTINGS = {"type", "_scope_", "scale", "keep_ratio"}
# These treat all bands alike. Any other step may count on MMSeg's BGR.
_ORDER_BLIND_STEPS = (
    "LoadBands", "LoadLabels", *_RESIZING_STEPS, "RandomResize", "RandomCrop", "RandomFlip",
    "BandJitter", "BandRotate", "QuarterTurn", "GenerateEdge", "PackSegInputs",
)  # fmt: skip


def stated_spec(config: Config) -> InputSpec:
    """What a config says about its model's input, in its test pipeline and its model."""
    spec = InputSpec()
    for step in dataset_of(list(loaders_of(config))[-1]).pipeline:
        if step["type"] == "LoadBands":
            spec = replace(spec, **{key: step[key] for key in _BAND_SETTINGS if key in step})
        elif step["type"] in _RESIZING_STEPS and step.keys() <= _RESIZE_SETTINGS:
            scale = step["scale"]
            width, height = (scale, scale) if isinstance(scale, int) else scale
            spec = replace(spec, resize=[height, width], keep_ratio=step.get("keep_ratio", False))
        elif step["type"] not in (*_LOADING_STEPS, "PackSegInputs"):
            raise InputError(
                f"model.pth can't record the test pipeline's step {dict(step)}, so predictions "
                "would differ from validation. A test pipeline may load, Resize and pack."
            )
    return spec.with_mmseg_settings(network_config(config))


def _training_steps(config: Config) -> list[ConfigDict]:
    loader = config.get("train_dataloader")
    return dataset_of(loader).get("pipeline", []) if loader else []


def has_crop(config: Config) -> bool:
    return any(step["type"] == "RandomCrop" for step in _training_steps(config))


def stated_crop(config: Config) -> Size | None:
    """The size of a training sample, if the recipe's crop or else its preprocessor gives one."""
    crops = (step["crop_size"] for step in _training_steps(config) if step["type"] == "RandomCrop")
    crop = next(crops, None) or (config.model.get("data_preprocessor") or {}).get("size")
    return (crop, crop) if isinstance(crop, int) else crop


def training_size(config: Config) -> Size:
    """The size of a training sample, as far as that is known without the data."""
    steps = (step for step in _training_steps(config) if step["type"] in _RESIZING_STEPS)
    scale = next((step.get("scale") for step in steps), None)
    resized = None if has_crop(config) or not isinstance(scale, list | tuple) else scale[::-1]
    return stated_crop(config) or resized or DEFAULT_CROP


def stated_bands(config: Config) -> list[Any] | None:
    steps = (step for pipeline in pipelines_of(config) for step in pipeline)
    choices = {tuple(s["bands"]) for s in steps if s["type"] == "LoadBands" and s.get("bands")}
    if len(choices) > 1:
        raise InputError(f"The pipelines of {config.filename} load different bands: {choices}.")
    return list(choices.pop()) if choices else None


def band_settings(spec: InputSpec) -> dict[str, Any]:
    """Those of a `LoadBands` step."""
    return {key: getattr(spec, key) for key in _BAND_SETTINGS}


def apply_bands(config: Config, spec: InputSpec) -> None:
    """Have every pipeline load the spec's bands, as RGB unless one of its steps may need BGR."""
    for pipeline in pipelines_of(config):
        for step in pipeline:
            if step["type"] != "LoadBands":
                continue
            step.clear()
            step["type"] = "LoadBands"
            # Bare for plain RGB, since MMSeg's `inference_model` swaps the type and keeps the rest.
            if (spec.bands, spec.band_count, spec.pixel_type) != (
                None,
                3,
                "8-bit",
            ) or spec.band_names:
                step.update(band_settings(spec))
    takes_rgb = config.model.data_preprocessor.type == "BandPreProcessor"
    for dataset in filter(is_folder_dataset, map(dataset_of, loaders_of(config))):
        dataset.rgb = takes_rgb and all(map(_is_order_blind, dataset.pipeline))


def _is_order_blind(step: Mapping) -> bool:
    has_colour = isinstance(step.get("pad_val"), list | tuple)
    return step["type"] in _ORDER_BLIND_STEPS and not has_colour


def apply_size_rule(config: Config, spec: InputSpec, crop: Size) -> None:
    """Have the model and every pipeline follow the spec's size rule, and train on `crop`."""
    config.model.test_cfg = spec.mmseg_test_cfg(config.model.get("test_cfg"))
    size = config.model.data_preprocessor.get("size")
    if size and (size[0] < crop[0] or size[1] < crop[1]):
        raise InputError(
            f"The preprocessor's size, {size[0]}x{size[1]}, is smaller than the training samples, "
            f"{crop[0]}x{crop[1]}. It can only pad them; leave it out, or crop to that size."
        )
    apply_crop(config, spec, crop)
    trained_on = [config.get("train_pipeline"), dataset_of(config.train_dataloader).pipeline]
    for pipeline in pipelines_of(config):
        kinds = [step["type"] for step in pipeline]
        # Scores are taken at the label's own size, so only training resizes the labels.
        in_training = any(pipeline is other for other in trained_on)
        kind, after = ("AlignedResize", "LoadLabels") if in_training else ("Resize", "LoadBands")
        if spec.resize and not set(_RESIZING_STEPS) & set(kinds):
            step = ConfigDict(type=kind, scale=tuple(spec.resize[::-1]), keep_ratio=spec.keep_ratio)
            pipeline.insert(kinds.index(after) + 1, step)


def apply_crop(config: Config, spec: InputSpec, crop: Size) -> None:
    """Crop training samples to `crop`, and pad smaller ones to it unless the recipe pads them."""
    for pipeline in pipelines_of(config):
        if step := next((step for step in pipeline if step["type"] == "RandomCrop"), None):
            step["crop_size"] = crop
    preprocessor = config.model.data_preprocessor
    if not preprocessor.get("size"):
        divisor = preprocessor.get("size_divisor") or (1 if spec.tile else spec.size_divisor)
        preprocessor.update(size=tuple(side + -side % divisor for side in crop), size_divisor=None)


def add_augmentation(config: Config, viewpoint: str) -> None:
    """Put the steps that the recipe's `augmentation` lists for `viewpoint` before the packing."""
    steps = config.pop("augmentation", {}).get(viewpoint, [])
    pipelines = [config.get("train_pipeline"), dataset_of(config.train_dataloader).pipeline]
    for pipeline in {id(pipeline): pipeline for pipeline in pipelines if pipeline}.values():
        pipeline[-1:-1] = copy.deepcopy(steps)


def add_edge_labels(config: Config) -> None:
    """PIDNet's head learns from them, and no dataset's base makes them."""
    steps = _training_steps(config)
    heads = as_list(config.model.get("decode_head"))
    needs_them = any(str(head.get("type")).endswith("PIDHead") for head in heads)
    if needs_them and all(step["type"] != "GenerateEdge" for step in steps):
        steps.insert(-1, ConfigDict(type="GenerateEdge", edge_width=4))


def loading_only(loader: ConfigDict) -> ConfigDict:
    """The loader's dataset, with a pipeline that stops once image and labels are read."""
    settings = copy.deepcopy(dataset_of(loader))
    settings.pipeline = [step for step in settings.pipeline if step["type"] in _LOADING_STEPS]
    if is_folder_dataset(settings):
        settings.update(cache_mb=0, rgb=True)
    return settings
