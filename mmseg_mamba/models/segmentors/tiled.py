"""Running a network on a picture in overlapping tiles."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS
from torch import Tensor

from ...geo.tiling import plan_axis
from ..layers.batch_norm import tolerate_single_values

Forward = Callable[[Tensor], Tensor]  # inputs to logits of their size

_PIXELS_A_BATCH = 512 * 512


def padded_forward(forward: Forward, inputs: Tensor, least: Sequence[int], blank: float) -> Tensor:
    """Inputs smaller than `least` are filled up with `blank`, as small pictures are in training."""
    height, width = inputs.shape[2:]
    padding = (0, max(least[1] - width, 0), 0, max(least[0] - height, 0))
    return forward(F.pad(inputs, padding, value=blank) if any(padding) else inputs)[
        ..., :height, :width
    ]


def tiled_logits(
    forward: Forward, inputs: Tensor, tile: Sequence[int], stride: Sequence[int], blank: float = 0.0
) -> Tensor:
    batch, _, *size = inputs.shape
    rows, columns = map(plan_axis, size, tile, stride)
    down, across = (torch.from_numpy(axis.weights).to(inputs.device) for axis in (rows, columns))
    places = list(
        product(zip(rows.spans(), down, strict=True), zip(columns.spans(), across, strict=True))
    )
    together, logits = max(1, _PIXELS_A_BATCH // (batch * tile[0] * tile[1])), None
    for first in range(0, len(places), together):
        group = places[first : first + together]
        tiles = torch.cat([inputs[..., row[0], column[0]] for row, column in group])
        results = padded_forward(forward, tiles, tile, blank)
        logits = down.new_zeros(batch, results.shape[1], *size) if logits is None else logits
        for (row, column), result in zip(group, results.split(batch), strict=True):
            logits[..., row[0], column[0]] += result * column[1] * row[1][:, None]
    assert logits is not None
    return logits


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
        def forward(tiles: Tensor) -> Tensor:
            metas = [{**batch_img_metas[0], "img_shape": tiles.shape[2:]}] * len(tiles)
            return self.encode_decode(tiles, metas)

        return tiled_logits(forward, inputs, self.test_cfg.crop_size, self.test_cfg.stride)
