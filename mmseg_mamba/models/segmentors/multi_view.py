"""Test-time augmentation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseTTAModel
from mmseg.models import EncoderDecoder
from mmseg.utils import SampleList
from torch import Tensor

from ...registry import register_part
from ..logits import class_probabilities
from ..parts import Forward, Part

DEFAULT_SCALES = (0.75, 1.0, 1.25)
_SIZE_STEP = 32  # some of MMSeg's networks take only multiples of their stride


def view_logits(model: EncoderDecoder, inputs: Tensor) -> Tensor:
    """The logits of normalised `inputs`, at their size; whole or in tiles, as the model is set."""
    size = inputs.shape[2:]
    return model.inference(inputs, [{"ori_shape": size, "img_shape": size}] * len(inputs))


def multi_view_logits(
    forward: Forward, inputs: Tensor, scales: Sequence[float] = DEFAULT_SCALES
) -> Tensor:
    """The logits of the mean probabilities over `scales`, each also mirrored."""
    size = inputs.shape[2:]
    total = torch.zeros((), device=inputs.device)
    for scale in scales:
        scaled = [max(1, round(side * scale / _SIZE_STEP)) * _SIZE_STEP for side in size]
        view = inputs if scale == 1 else F.interpolate(inputs, scaled, mode="bilinear")
        for logits in forward(view), forward(view.flip(3)).flip(3):
            total = total + class_probabilities(F.interpolate(logits, size, mode="bilinear"))
    logs = (total / (2 * len(scales))).clamp(min=1e-30).log()
    return logs[:, 1:] - logs[:, :1] if logits.shape[1] == 1 else logs


@register_part
class MultiViewTTAModel(BaseTTAModel):
    """`--tta` for MMSeg's own test script. Unlike `SegTTAModel` it is right for one channel, and
    makes the views itself, so `tta_pipeline` is the plain test pipeline."""

    def __init__(self, module: Part, scales: Sequence[float] = DEFAULT_SCALES) -> None:
        super().__init__(module)
        self.scales = scales

    def test_step(self, data: dict[str, Any]) -> SampleList:
        data = self.module.data_preprocessor(data, False)
        logits = multi_view_logits(partial(view_logits, self.module), data["inputs"], self.scales)
        return self.module.postprocess_result(logits, data["data_samples"])

    def merge_preds(self, data_samples_list: list[SampleList]) -> SampleList:
        raise NotImplementedError("The views are merged in test_step.")
