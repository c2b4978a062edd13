"""Scan orders: the sequence in which a scan visits the row-major tokens of a map."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ...utils.errors import InputError
from ..dispatch import define_operator, is_exporting, is_recorded
from .hilbert import hilbert_indices

OrderFunction = Callable[[int, int], Tensor]

_REVERSED = "_reversed"
_ORDERS: dict[str, OrderFunction] = {}
_READ_BY_GRAPHS: dict[int, Tensor] = {}


def register_scan_order(name: str) -> Callable[[OrderFunction], OrderFunction]:
    """Decorate `function(height, width)`, which returns each token's index once, in visiting order.

    `<name>_reversed` comes with it.
    """

    def register(function: OrderFunction) -> OrderFunction:
        if not name.isidentifier() or name.endswith(_REVERSED) or name in _ORDERS:
            raise InputError(f"{name!r} can't name a new scan order: it is taken or not a word.")
        _ORDERS[name] = function
        return function

    return register


def scan_orders(
    names: Sequence[str], height: int, width: int, device: torch.device | str = "cpu"
) -> Tensor:
    """Return the named orders of a `height` x `width` map as int64 `(directions, length)`."""
    build = _build if is_exporting() else _scan_orders if is_recorded() else _copy
    return build(" ".join(names), height, width, torch.device(device))


def check_order_names(names: Sequence[str]) -> None:
    """Raise unless `names` lists at least one order, and only registered ones."""
    if not names or any(name.removesuffix(_REVERSED) not in _ORDERS for name in names):
        raise InputError(
            f"Can't scan in the orders {names!r}. List some of {', '.join(_ORDERS)}, "
            f"each with or without {_REVERSED}."
        )


def check_permutations(order: Tensor) -> None:
    """On a GPU, where this costs as much as a small scan, a tensor is checked once."""
    message = "order must be int64, and each of its rows must hold every token's index once."
    if order.dtype != torch.int64:
        raise ValueError(message)
    if not order.is_cuda:
        if (np.sort(order.cpu().numpy()) != np.arange(order.shape[1])).any():
            raise ValueError(message)
    elif getattr(order, "checked_at", None) != _edits(order):
        inside = order.clamp(0, order.shape[1] - 1)
        visited = torch.full_like(order, -1).scatter_(1, inside, inside)
        # Reading the answer here would stall the stream.
        torch._assert_async(((visited >= 0) & (inside == order)).all())
        _as_checked(order)


def _edits(order: Tensor) -> int:
    return 0 if order.is_inference() else order._version


def _as_checked(order: Tensor) -> Tensor:
    order.checked_at = _edits(order)  # type: ignore[attr-defined]
    return order


@register_scan_order("rows")
def _rows(height: int, width: int) -> Tensor:
    return torch.arange(height * width)


@register_scan_order("columns")
def _columns(height: int, width: int) -> Tensor:
    return torch.arange(height * width).view(height, width).t().flatten()


@register_scan_order("diagonals")
def _diagonals(height: int, width: int) -> Tensor:
    """Each diagonal down and to the right, from the bottom left corner to the top right."""
    return (torch.arange(width) - torch.arange(height)[:, None]).flatten().argsort(stable=True)


@register_scan_order("anti_diagonals")
def _anti_diagonals(height: int, width: int) -> Tensor:
    """Each diagonal down and to the left, from the top left corner to the bottom right."""
    return (torch.arange(width) + torch.arange(height)[:, None]).flatten().argsort(stable=True)


@register_scan_order("hilbert")
def _hilbert(height: int, width: int) -> Tensor:
    return torch.from_numpy(hilbert_indices(height, width))


@lru_cache(maxsize=64)
def _build(names: str, height: int, width: int, device: torch.device) -> Tensor:
    check_order_names(names.split())
    orders = []
    for name in names.split():
        order = _ORDERS[name.removesuffix(_REVERSED)](height, width).long()
        if not torch.equal(order.sort().values, torch.arange(height * width)):
            raise InputError(f"Scan order {name} must visit each of {height}x{width} tokens once.")
        orders.append(order.flip(0) if name.endswith(_REVERSED) else order)
    return torch.stack(orders).to(device)


def _copy(names: str, height: int, width: int, device: torch.device) -> Tensor:
    orders = _build(names, height, width, device)
    if orders.is_cuda and torch.cuda.is_current_stream_capturing():
        _READ_BY_GRAPHS[id(orders)] = orders  # a replay reads it, even after the cache lets it go
    return _as_checked(orders.clone())


# An operator, so that compiled models need not trace the cache. It clones, because a compiled
# graph may write into a buffer that an operator gave it.
_scan_orders = define_operator(
    "scan_orders(str names, SymInt height, SymInt width, Device device) -> Tensor",
    _copy,
    lambda names, height, width, device: torch.empty(
        (len(names.split()), height * width), dtype=torch.int64, device=device
    ),
    keeps_tensors=True,
)
