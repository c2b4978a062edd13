"""Running a network on an image in overlapping tiles."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.models import EncoderDecoder
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor

from ...registry import register_part
from ...utils.tiling import blend, plan_axis
from ..decode_heads.base import PyramidHead
from ..layers.batch_norm import tolerate_single_values
from ..parts import Forward, Part, with_widths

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


@register_part
class TiledEncoderDecoder(EncoderDecoder):
    """MMSeg's segmentor with a better "slide" mode: tiles are batched, overlaps are blended towards
    each tile's centre, and the time is linear in the image's area.

    It also trains on a batch of one. A neck or head with no `in_channels` gets the `out_channels`
    that the part before it states.
    """

    def __init__(
        self, backbone: Part, decode_head: Part, neck: Part | None = None, **settings: Any
    ) -> None:
        self._neck_config = neck
        super().__init__(backbone, decode_head, None, **settings)
        tolerate_single_values(self)

    def _init_decode_head(self, decode_head: Part) -> None:
        """Build the neck first, since MMSeg's constructor has no hook between backbone and neck."""
        if self._neck_config is not None:
            self.neck = MODELS.build(with_widths(self._neck_config, self.backbone))
        super()._init_decode_head(self._with_head_widths(decode_head))

    def _init_auxiliary_head(self, auxiliary_head: Part | list[Part] | None) -> None:
        if isinstance(auxiliary_head, list):
            auxiliary_head = list(map(self._with_head_widths, auxiliary_head))
        elif auxiliary_head is not None:
            auxiliary_head = self._with_head_widths(auxiliary_head)
        super()._init_auxiliary_head(auxiliary_head)

    def _with_head_widths(self, head: Part) -> Part:
        kind = MODELS.get(head["type"]) if isinstance(head["type"], str) else head["type"]
        reads_one_map = (
            kind and issubclass(kind, BaseDecodeHead) and not issubclass(kind, PyramidHead)
        )
        chosen = head.get("in_index", -1 if reads_one_map else None)
        return with_widths(head, self.neck if self.with_neck else self.backbone, chosen)

    def slide_inference(self, inputs: Tensor, batch_img_metas: list[dict[str, Any]]) -> Tensor:
        def forward(tiles: Tensor) -> Tensor:
            metas = [{**batch_img_metas[0], "img_shape": tiles.shape[2:]}] * len(tiles)
            return self.encode_decode(tiles, metas)

        # Tiles cover the image itself, as in `Predictor`, and not the preprocessor's padding.
        _, right, _, bottom = padding = batch_img_metas[0].get("img_padding_size", (0, 0, 0, 0))
        image = inputs[..., : inputs.shape[2] - bottom, : inputs.shape[3] - right]
        logits = tiled_logits(forward, image, self.test_cfg.crop_size, self.test_cfg.stride)
        return F.pad(logits, padding) if any(padding) else logits
