"""Running a network on an image in overlapping tiles."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS
from torch import Tensor

from ...utils.tiling import blend, plan_axis
from ..layers.batch_norm import tolerate_single_values
from ..parts import Forward

_PIXELS_A_BATCH = 512 * 512


def padded_forward(forward: Forward, inputs: Tensor, least: Sequence[int], blank: float) -> Tensor:
    """Inputs smaller than `least` are filled up with `blank`, as small images are in training."""
    height, width = inputs.shape[2:]
    padding = (0, max(least[1] - width, 0), 0, max(least[0] - height, 0))
    return forward(F.pad(inputs, padding, value=blank) if any(padding) else inputs)[
        ..., :height, :width
    ]


def tiled_logits(
    forward: Forward, inputs: Tensor, tile: Sequence[int], stride: Sequence[int], blank: float = 0.0
) -> Tensor:
    """The blended logits of a batch that is already on the device."""
    batch, _, *size = inputs.shape
    rows, columns = map(plan_axis, size, tile, stride)
    windows = list(product(rows.spans(), columns.spans()))
    together = max(1, _PIXELS_A_BATCH // (batch * tile[0] * tile[1]))

    def tiles() -> Iterator[Tensor]:
        for first in range(0, len(windows), together):
            group = [
                inputs[..., down, across] for down, across in windows[first : first + together]
            ]
            yield from padded_forward(forward, torch.cat(group), tile, blank).split(batch)

    strips: dict[int, list[Tensor]] = {}
    convert = partial(torch.as_tensor, device=inputs.device)
    for top, _, block in blend(rows, columns, tiles(), convert):
        strips.setdefault(top, []).append(block)
    return torch.cat([torch.cat(strips.pop(top), 3) for top in rows.starts], 2)


@MODELS.register_module()
class TiledEncoderDecoder(EncoderDecoder):
    """MMSeg's segmentor with a better "slide" mode: tiles are batched, overlaps are blended towards
    each tile's centre, and the time is linear in the image's area.

    It also trains on a batch of one.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        tolerate_single_values(self)

    def slide_inference(self, inputs: Tensor, batch_img_metas: list[dict[str, Any]]) -> Tensor:
        def forward(tiles: Tensor) -> Tensor:
            metas = [{**batch_img_metas[0], "img_shape": tiles.shape[2:]}] * len(tiles)
            return self.encode_decode(tiles, metas)

        # Tiles cover the image itself, as in `Predictor`, and not the preprocessor's padding.
        _, right, _, bottom = padding = batch_img_metas[0].get("img_padding_size", (0, 0, 0, 0))
        image = inputs[..., : inputs.shape[2] - bottom, : inputs.shape[3] - right]
        logits = tiled_logits(forward, image, self.test_cfg.crop_size, self.test_cfg.stride)
        return F.pad(logits, padding) if any(padding) else logits
