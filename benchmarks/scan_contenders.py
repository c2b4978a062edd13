"""One scan problem, set out for each implementation in the layout that it prefers.

The peers get their tokens already gathered into visiting order, and are not charged for it.
"""

import ast
import importlib.util
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import einops
import torch
import torch.nn.functional as F
from torch import Tensor

from mmseg_mamba.ops import scan_orders, selective_scan, selective_scan_fn
from mmseg_mamba.ops.scan.contract import visit

STATE = 16
_ORDERS = ("rows", "columns", "rows_reversed", "columns_reversed")


class Shape(NamedTuple):
    directions: int
    batch: int
    side: int
    channels: int

    def __str__(self) -> str:
        return f"{self.directions}x{self.batch}x{self.side**2}x{self.channels}"


class Contender:
    def __init__(self, scan: Callable[..., Tensor], *inputs: Tensor) -> None:
        self.scan = scan
        self.inputs = [tensor.detach().contiguous().requires_grad_() for tensor in inputs]
        self.grad_y = torch.randn_like(self.forward())

    def forward(self) -> Tensor:
        with torch.no_grad():
            return self.scan(*self.inputs)

    def with_backward(self) -> object:
        return torch.autograd.grad(self.scan(*self.inputs), self.inputs, self.grad_y)


@cache
def _selective_scan_ref() -> Callable[..., Tensor]:
    """The function itself, from the installed mamba-ssm, whose import needs its CUDA extension."""
    package = importlib.util.find_spec("mamba_ssm")
    if package is None or package.origin is None:
        raise SystemExit("mamba-ssm is not installed: `make benchmark` installs the peers.")
    path = Path(package.origin).parent / "ops" / "selective_scan_interface.py"
    tree = ast.parse(path.read_text(encoding="utf-8"))
    tree.body = [node for node in tree.body if getattr(node, "name", "") == "selective_scan_ref"]
    names = {"torch": torch, "F": F, "rearrange": einops.rearrange, "repeat": einops.repeat}
    exec(compile(tree, str(path), "exec"), names)
    return names["selective_scan_ref"]


def _mambapy(*inputs: Tensor) -> Tensor:
    from mambapy.mamba import MambaBlock

    return torch.stack(
        [
            MambaBlock.selective_scan(None, x, F.softplus(delta + bias), A, B, C, D)
            for x, delta, A, B, C, D, bias in zip(*inputs, strict=True)
        ]
    )


def problem(shape: Shape, device: str) -> tuple[Tensor, ...]:
    """`selective_scan`'s inputs, with Mamba's initial rates and steps."""
    directions, batch, side, channels = shape
    torch.manual_seed(0)
    with torch.device(device):
        x = torch.randn(1, batch, side**2, channels)
        delta = torch.randn(directions, batch, side**2, channels)
        A = -torch.arange(1.0, STATE + 1).repeat(directions, channels, 1)
        B, C = torch.randn(2, directions, batch, side**2, STATE)
        D, bias = torch.ones(directions, channels), torch.rand(directions, channels) * 4.6 - 6.9
    return x, delta, A, B, C, D, bias


def contenders(shape: Shape, device: str) -> dict[str, Contender]:
    """Ours, then the peers. Raises unless all compute the same output."""
    x, delta, A, B, C, D, bias = problem(shape, device)
    directions = shape.directions
    order = scan_orders(_ORDERS[:directions], shape.side, shape.side, device)

    x_, delta_, B_, C_ = (visit(tokens, order, directions) for tokens in (x, delta, B, C))
    u, step, B_first, C_first = (tokens.permute(1, 0, 3, 2) for tokens in (x_, delta_, B_, C_))

    def channels_first(function: Callable[..., Tensor]) -> Contender:
        def scan(*inputs: Tensor) -> Tensor:
            return function(*inputs[:-1], delta_bias=inputs[-1], delta_softplus=True)

        merged = (u.flatten(1, 2), step.flatten(1, 2), A.flatten(0, 1))
        return Contender(scan, *merged, B_first, C_first, D.flatten(), bias.flatten())

    field = {
        "selective_scan": Contender(
            lambda *t: selective_scan(*t, order)[0], x, delta, A, B, C, D, bias
        ),
        "selective_scan_fn": channels_first(selective_scan_fn),
        "selective_scan_ref": channels_first(_selective_scan_ref()),
        "mambapy": Contender(_mambapy, x_, delta_, A, B_, C_, D, bias),
    }

    expected = visit(field["selective_scan"].forward(), order, directions)
    for contender in list(field.values())[1:]:
        y = contender.forward()
        y = y if y.ndim == 4 else y.unflatten(1, (directions, -1)).permute(1, 0, 3, 2)
        torch.testing.assert_close(y, expected, rtol=1e-3, atol=1e-3)
    return field
