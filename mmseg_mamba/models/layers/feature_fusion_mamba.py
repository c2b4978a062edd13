from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...ops import scan_orders
from ...ops.orders.registry import check_order_names
from ...registry import register_part
from ..parts import Part, build_part
from .mamba2 import Mamba2Mixer


@register_part
class FeatureFusionMamba(nn.Module):
    """LDMNet's FFM: one sequence of all the maps, coarse to fine, so that the whole image comes
    before every fine token. What the mixer makes of the fine tokens is added to their map.

    Args:
        orders: Each map is unrolled in these. Several share the mixer, and are averaged.
        mixer: Any part that takes `channels` and keeps the shape `(N, length, channels)`.
        weigh_by_area: Tell a `Mamba2Mixer` how many fine tokens each token covers. Without that,
            the few coarse tokens are soon outweighed by the many fine ones.
    """

    def __init__(
        self,
        channels: int,
        orders: Sequence[str] = ("hilbert",),
        mixer: Part = {
            "type": "mmseg_mamba.Mamba2Mixer",
            "d_state": 16,
            "headdim": 16,
            "memory": 65536,
        },
        weigh_by_area: bool = False,
    ) -> None:
        super().__init__()
        check_order_names(orders)
        self.orders, self.weigh_by_area = tuple(orders), weigh_by_area
        self.norm = nn.LayerNorm(channels)
        self.mixer = build_part(mixer, channels=channels)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        """`maps` are `(N, channels, H, W)` from coarsest to finest; the result is like the last."""
        fine, directions = maps[-1], len(self.orders)
        orders = [scan_orders(self.orders, x.shape[2], x.shape[3], x.device) for x in maps]
        unrolled = [
            each.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, order.flatten())
            for each, order in zip(maps, orders, strict=True)
        ]
        sequences = torch.cat([tokens.unflatten(1, (directions, -1)) for tokens in unrolled], 2)
        inputs = [self.norm(sequences.flatten(0, 1))]
        if self.weigh_by_area and isinstance(self.mixer, Mamba2Mixer):
            counts = [order.shape[1] for order in orders]
            areas = [torch.full((n,), counts[-1] / n, device=fine.device) for n in counts]
            inputs.append(torch.cat(areas))
        mixed = self.mixer(*inputs).unflatten(0, (-1, directions))

        # Where each fine token is among the mixed ones, for each direction.
        length, fine_length = mixed.shape[2], orders[-1].shape[1]
        steps = torch.arange(directions * length, device=fine.device).view(directions, length)
        places = torch.empty_like(orders[-1]).scatter(1, orders[-1], steps[:, -fine_length:])
        folded = mixed.flatten(1, 2).index_select(1, places.flatten())
        if directions > 1:
            folded = folded.unflatten(1, (directions, -1)).mean(1)
        return fine + folded.unflatten(1, fine.shape[2:]).permute(0, 3, 1, 2)
