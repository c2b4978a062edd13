"""VMamba's block, with the names that its checkpoints give the weights."""

import math

import torch
import torch.nn.functional as F
from mmcv.cnn.bricks import DropPath
from torch import Tensor, nn

from ...ops import scan_orders, selective_scan
from ...ops.cpu.onednn import linear
from .mamba import initial_step_bias

_ORDERS = ("rows", "columns", "rows_reversed", "columns_reversed")


class CrossScan(nn.Module):
    """SS2D: four scans with a state of one and no gate, on `(N, H, W, channels)`."""

    def __init__(self, channels: int, expand: int) -> None:
        super().__init__()
        inner, rank, ways = expand * channels, math.ceil(channels / 16), len(_ORDERS)
        self.x_proj_weight = _uniform((ways, rank + 2, inner))
        self.A_logs = nn.Parameter(torch.zeros(ways * inner, 1))
        self.Ds = nn.Parameter(torch.ones(ways * inner))
        self.dt_projs_weight = _uniform((ways, inner, rank))
        self.dt_projs_bias = nn.Parameter(initial_step_bias(ways * inner).view(ways, inner))
        self.out_norm = nn.LayerNorm(inner)
        self.in_proj = nn.Linear(channels, inner, bias=False)
        self.conv2d = nn.Conv2d(inner, inner, 3, padding=1, groups=inner, bias=False)
        self.out_proj = nn.Linear(inner, channels, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        (batch, height, width, _), (ways, _, rank) = tokens.shape, self.dt_projs_weight.shape
        maps = self.conv2d(linear(tokens, self.in_proj).permute(0, 3, 1, 2))
        x = F.silu(maps).permute(0, 2, 3, 1).flatten(1, 2)
        projected = F.linear(x.flatten(0, 1), self.x_proj_weight.flatten(0, 1))
        low_rank, B, C = projected.unflatten(1, (ways, -1)).transpose(0, 1).split([rank, 1, 1], 2)
        delta = low_rank @ self.dt_projs_weight.mT
        delta, B, C = (each.unflatten(1, (batch, -1)) for each in (delta, B, C))
        A, D = -self.A_logs.float().exp().view(ways, -1, 1), self.Ds.view(ways, -1)
        order = scan_orders(_ORDERS, height, width, tokens.device)
        y, _ = selective_scan(x[None], delta, A, B, C, D, self.dt_projs_bias, order)
        return linear(self.out_norm(y.sum(0)), self.out_proj).unflatten(1, (height, width))


def _uniform(shape: tuple[int, ...]) -> nn.Parameter:
    bound = shape[-1] ** -0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class VSSBlock(nn.Module):
    def __init__(self, channels: int, expand: int, drop_path: float) -> None:
        super().__init__()
        self.norm, self.op = nn.LayerNorm(channels), CrossScan(channels, expand)
        self.norm2, self.mlp = nn.LayerNorm(channels), nn.ModuleDict()
        self.mlp["fc1"] = nn.Linear(channels, 4 * channels)
        self.mlp["fc2"] = nn.Linear(4 * channels, channels)
        self.drop_path = DropPath(drop_path)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.drop_path(self.op(self.norm(tokens)))
        hidden = linear(self.norm2(tokens), self.mlp["fc1"], gelu=True)
        return tokens + self.drop_path(linear(hidden, self.mlp["fc2"]))
