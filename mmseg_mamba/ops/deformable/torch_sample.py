"""Deformable sampling in standard operators, for export and for devices without a kernel."""

import torch
import torch.nn.functional as F
from torch import Tensor


def by_grid_sample(features: Tensor, offsets: Tensor, masks: Tensor) -> Tensor:
    """Takes what `deformable_sample` takes."""
    batch, _, height, width = features.shape
    # Half precision can't tell one pixel from the next on a large map, so positions are float32.
    exact = torch.promote_types(features.dtype, torch.float32)
    grouped = features.to(exact).contiguous().view(batch * masks.shape[1], -1, height, width)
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
