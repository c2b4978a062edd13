"""Makes a trained network quick to run, without changing what it computes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models import EncoderDecoder, SegDataPreProcessor
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..errors import InputError


def freeze(network: EncoderDecoder) -> EncoderDecoder:
    """In place: batch norms are folded into the convolutions before them, kept channels-last."""
    network.auxiliary_head = None
    for module in list(network.eval().modules()):
        if isinstance(module, ConvModule) and module.order[:2] == ("conv", "norm"):
            _fold(module, "conv", module.norm_name)
        elif type(module) is nn.Sequential:
            for conv, norm in pairwise([name for name, _ in module.named_children()]):
                _fold(module, conv, norm)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.requires_grad_(False)


def _fold(parent: nn.Module, conv_name: str, norm_name: str | None) -> None:
    conv, norm = getattr(parent, conv_name), getattr(parent, norm_name or "", None)
    if type(conv) is nn.Conv2d and isinstance(norm, nn.BatchNorm2d) and norm.track_running_stats:
        setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
        setattr(parent, str(norm_name), nn.Identity())


class Normaliser:
    """What a data preprocessor does in testing, for RGB arrays and without leaving channels-last."""

    def __init__(self, preprocessor: SegDataPreProcessor, bands: int, device: torch.device) -> None:
        if not isinstance(preprocessor, SegDataPreProcessor):
            raise InputError(
                f"{type(preprocessor).__name__} is not a preprocessor that we can run."
            )
        # Three bands reach a preprocessor as BGR.
        self.reverse = bands == 3 and not preprocessor.channel_conversion
        self.mean, self.std = (
            getattr(preprocessor, name, torch.tensor(default)).flatten().float().to(device)
            for name, default in (("mean", 0), ("std", 1))
        )
        self.padding, self.pad_value = dict(preprocessor.test_cfg or {}), preprocessor.pad_val

    def __call__(self, pictures: Sequence[np.ndarray]) -> Tensor:
        """`(N, bands, H, W)`, padded below and to the right if the network needs that."""
        pixels = torch.from_numpy(np.stack(pictures)).to(self.mean.device)
        inputs = ((pixels.flip(3) if self.reverse else pixels) - self.mean).div_(self.std)
        if pixels.is_floating_point():
            inputs.nan_to_num_(0.0)
        divisor, least = self.padding.get("size_divisor") or 1, self.padding.get("size") or (0, 0)
        down, right = (
            max(-side % divisor, low - side)
            for side, low in zip(inputs.shape[1:3], least, strict=True)
        )
        if down or right:
            inputs = F.pad(inputs, (0, 0, 0, right, 0, down), value=self.pad_value)
        return inputs.permute(0, 3, 1, 2)
