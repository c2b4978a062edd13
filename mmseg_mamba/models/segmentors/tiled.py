from itertools import product
from typing import Any

import torch
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS
from torch import Tensor

from ...geo.tiling import plan_axis
from ..layers.batch_norm import tolerate_single_values

_PIXELS_A_BATCH = 512 * 512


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
        rows, columns = map(plan_axis, size, self.test_cfg.crop_size, self.test_cfg.stride)
        down, across = (
            torch.from_numpy(axis.weights).to(inputs.device) for axis in (rows, columns)
        )
        places = list(
            product(zip(rows.spans(), down, strict=True), zip(columns.spans(), across, strict=True))
        )
        logits = down.new_zeros(batch, self.out_channels, *size)
        metas = [{**batch_img_metas[0], "img_shape": torch.Size([rows.tile, columns.tile])}]
        together = max(1, _PIXELS_A_BATCH // (batch * rows.tile * columns.tile))
        for first in range(0, len(places), together):
            group = places[first : first + together]
            tiles = torch.cat([inputs[..., row[0], column[0]] for row, column in group])
            results = self.encode_decode(tiles, metas * len(tiles)).split(batch)
            for (row, column), result in zip(group, results, strict=True):
                logits[..., row[0], column[0]] += result * column[1] * row[1][:, None]
        return logits
