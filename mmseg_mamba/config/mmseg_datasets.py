"""Fills in what a network's config leaves open, when the data is one of MMSeg's datasets."""

import numpy as np
from mmengine.config import Config, ConfigDict
from mmengine.registry import DefaultScope
from mmseg.registry import DATASETS

from ..utils.errors import InputError
from .network import IMAGENET_STATISTICS, fit_network, heads_of, losses_to_weigh, weigh_classes
from .pipelines import apply_crop, loading_only, stated_spec, training_size

_COUNTED_MASKS = 500


def fit_to_mmseg_dataset(config: Config) -> None:
    network = config.model
    network.test_cfg = {"mode": "whole", **(network.get("test_cfg") or {})}
    if preprocessor := network.get("data_preprocessor"):
        if preprocessor.get("type") == "BandPreProcessor" and preprocessor.get("mean") is None:
            _normalise_as_mmseg_does(config, preprocessor)
        if not (preprocessor.get("size") or preprocessor.get("size_divisor")):
            apply_crop(config, stated_spec(config), training_size(config))
    with DefaultScope.overwrite_default_scope("mmseg"):
        dataset = DATASETS.build({**config.train_dataloader.dataset, "lazy_init": True})
        classes = len(dataset.metainfo.get("classes") or ())
        heads = heads_of(network) if "decode_head" in network else []
        is_sigmoid = any(head.get("out_channels") == 1 for head in heads)
        if classes > 1 and (is_sigmoid or any(h.get("num_classes") != classes for h in heads)):
            fit_network(network, classes, network.backbone.get("in_channels", 3))
        if heads and losses_to_weigh(network):
            weigh_classes(network, _class_pixels(config.train_dataloader, classes))


def _normalise_as_mmseg_does(config: Config, preprocessor: ConfigDict) -> None:
    if config.model.backbone.get("in_channels", 3) != 3:
        raise InputError(f"{config.filename} needs the mean and std of model.data_preprocessor.")
    is_unit = preprocessor.get("scaling") == "unit"
    mean, std = ((0.0,) * 3, (255.0,) * 3) if is_unit else IMAGENET_STATISTICS
    order = 1 if preprocessor.get("bgr_to_rgb") or preprocessor.get("rgb_to_bgr") else -1
    preprocessor.update(mean=list(mean[::order]), std=preprocessor.get("std") or list(std[::order]))


def _class_pixels(loader: ConfigDict, classes: int) -> np.ndarray:
    """In masks that are spread evenly over the dataset."""
    settings = loading_only(loader)
    settings.pipeline = [step for step in settings.pipeline if step["type"] == "LoadAnnotations"]
    dataset = DATASETS.build(settings)
    places = range(0, len(dataset), len(dataset) // _COUNTED_MASKS + 1)
    counts = (np.bincount(dataset[i]["gt_seg_map"].ravel(), minlength=classes) for i in places)
    return np.sum([each[:classes] for each in counts], 0)
