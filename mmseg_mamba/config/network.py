"""Fits a network's config to the data."""

import numpy as np
from mmengine.config import ConfigDict

from ..models.logits import DEFAULT_THRESHOLD
from ..utils.errors import InputError
from .load import as_list

IMAGENET_STATISTICS = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # means, deviations


def heads_of(network: ConfigDict) -> list[ConfigDict]:
    """Those that predict the classes. STDC's last one predicts edges."""
    heads = as_list(network.decode_head) + as_list(network.get("auxiliary_head"))
    return [head for head in heads if head.get("type") != "STDCHead"]


def losses_to_weigh(network: ConfigDict) -> list[ConfigDict]:
    losses = (loss for head in heads_of(network) for loss in as_list(head.get("loss_decode")))
    return [loss for loss in losses if loss.get("class_weight") == "from_data"]


def fit_network(network: ConfigDict, classes: int, band_count: int) -> None:
    """Size a network's first and last layers."""
    if band_count != 3 or "in_channels" in network.backbone:
        network.backbone.in_channels = band_count
    for head in heads_of(network):
        head.num_classes = classes
        for weights in (loss.get("class_weight") for loss in as_list(head.get("loss_decode"))):
            if isinstance(weights, list | tuple) and 1 < len(weights) != classes:
                raise InputError(
                    f"The config has {len(weights)} class weights, but the data has {classes} "
                    "classes. Set class_weight to as many, or to 'from_data'."
                )
        if head.get("out_channels") == 1 and classes == 2:
            head.setdefault("threshold", DEFAULT_THRESHOLD)
        elif head.pop("out_channels", None) == 1:
            for loss in as_list(head.get("loss_decode")):
                if loss.get("use_sigmoid"):
                    loss.use_sigmoid = False


def weigh_classes(network: ConfigDict, pixels: np.ndarray) -> None:
    """Turn `class_weight="from_data"` into the inverse square roots of the classes' shares.

    The weights average 1. The plain inverse would make a model over-predict every rare class.
    """
    weights = np.where(pixels > 0, 1 / np.sqrt(np.maximum(pixels, 1)), 0)
    for loss in losses_to_weigh(network):
        loss.class_weight = (weights / np.average(weights, weights=pixels)).tolist()
