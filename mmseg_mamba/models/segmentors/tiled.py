from typing import Any

import torch
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS
from torch import Tensor

from ..layers.batch_norm import tolerate_single_values

_PIXELS_A_BATCH = 512 * 512


def _starts(size: int, tile: int, stride: int) -> list[int]:
    return [*range(0, size - tile, min(stride, tile)), size - tile]


def _tent(size: int, like: Tensor) -> Tensor:
    rising = torch.arange(1, size + 1, device=like.device, dtype=torch.float32)
    return torch.minimum(rising, rising.flip(0))


@MODELS.register_module()
class TiledEncoderDecoder(EncoderDecoder):
    """MMSeg's segmentor with a better "slide" mode: tiles are batched, overlaps are blended towards
    each tile's centre, and the time is linear in the picture's area.

    It also trains on a batch of one.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        tolerate_single_values(self)

    def slide_inference(self, inputs: Tensor, batch_img_metas: list[dict[str, Any]]) -> Tensor:
        batch, _, *size = inputs.shape
        height, width = map(min, size, self.test_cfg.crop_size)
        windows = [
            (..., slice(top, top + height), slice(left, left + width))
            for top in _starts(size[0], height, self.test_cfg.stride[0])
            for left in _starts(size[1], width, self.test_cfg.stride[1])
        ]
        weight = _tent(height, inputs).outer(_tent(width, inputs))
        logits, coverage = weight.new_zeros(batch, self.out_channels, *size), weight.new_zeros(size)
        metas = [{**batch_img_metas[0], "img_shape": weight.shape}]
        together = max(1, _PIXELS_A_BATCH // (batch * height * width))
        for first in range(0, len(windows), together):
            group = windows[first : first + together]
            tiles = torch.cat([inputs[window] for window in group])
            results = self.encode_decode(tiles, metas * len(tiles)).split(batch)
            for window, result in zip(group, results, strict=True):
                logits[window] += weight * result
                coverage[window] += weight
        return logits.div_(coverage)
