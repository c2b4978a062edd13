"""Modulated deformable sampling, in standard operators."""

import torch
import torch.nn.functional as F
from torch import Tensor

POINTS = 9


def deformable_sample(features: Tensor, offsets: Tensor, masks: Tensor) -> Tensor:
    """Nine bilinear samples for each pixel: `sum_k masks[k] * features(p + p_k + offsets[k])`.

    `p_k` runs over the 3x3 neighbourhood, row by row. Outside the map the features are zero.

    Args:
        features: `(N, C, H, W)`; the result has its shape and type.
        offsets: `(N, groups, 9, 2, H, W)`, x then y, in pixels. Consecutive channels share a group.
        masks: `(N, groups, 9, H, W)`.
    """
    batch, channels, height, width = features.shape
    groups = masks.shape[1]
    expected = (batch, groups, POINTS, 2, height, width)
    if offsets.shape != expected or masks.shape != offsets[:, :, :, 0].shape or channels % groups:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (features, offsets, masks))
        raise ValueError(f"These shapes are not those that deformable_sample documents: {shapes}.")

    # Half precision can't tell one pixel from the next on a large map, so positions are float32.
    exact = torch.promote_types(features.dtype, torch.float32)
    grouped = features.to(exact).contiguous().view(batch * groups, -1, height, width)
    columns = torch.arange(width, device=features.device, dtype=exact)
    rows = torch.arange(height, device=features.device, dtype=exact)[:, None]
    offsets, masks = (each.to(exact).flatten(0, 1).contiguous() for each in (offsets, masks))
    total = torch.zeros((), device=features.device, dtype=exact)
    # Point by point, so that inference never holds nine copies of the features.
    for point, (offset, mask) in enumerate(zip(offsets.unbind(1), masks.unbind(1), strict=True)):
        down, right = point // 3 - 1, point % 3 - 1
        x, y = offset.unbind(1)
        x, y = (x + (columns + right + 0.5)) * (2 / width), (y + (rows + down + 0.5)) * (2 / height)
        sampled = F.grid_sample(grouped, torch.stack([x, y], -1) - 1, align_corners=False)
        total = total + sampled * mask[:, None]
    return total.reshape(features.shape).to(features.dtype)
