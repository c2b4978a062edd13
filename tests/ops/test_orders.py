import itertools

import pytest
import torch

from mmseg_mamba.ops import register_scan_order, scan_orders
from mmseg_mamba.ops.orders import registry as orders
from mmseg_mamba.utils.errors import InputError


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(orders, "_ORDERS", dict(orders._ORDERS))


def test_rows_and_columns_both_ways():
    assert scan_orders(["rows", "rows_reversed", "columns", "columns_reversed"], 2, 3).tolist() == [
        [0, 1, 2, 3, 4, 5],
        [5, 4, 3, 2, 1, 0],
        [0, 3, 1, 4, 2, 5],
        [5, 2, 4, 1, 3, 0],
    ]


def test_a_caller_cannot_spoil_the_cache():
    scan_orders(["rows"], 1, 2).zero_()
    assert scan_orders(["rows"], 1, 2).tolist() == [[0, 1]]


def test_a_users_order_is_checked_and_reversible():
    register_scan_order("rolled")(lambda height, width: torch.arange(height * width).roll(1))
    register_scan_order("stuck")(lambda height, width: torch.zeros(height * width))
    assert scan_orders(["rolled_reversed"], 1, 3).tolist() == [[1, 0, 2]]
    with pytest.raises(InputError, match="stuck must visit each"):
        scan_orders(["stuck"], 2, 2)
    with pytest.raises(InputError, match="taken"):
        register_scan_order("rows")(torch.arange)


def test_an_unknown_order_lists_the_known():
    with pytest.raises(InputError, match="rows, columns"):
        scan_orders(["spiral"], 2, 2)


def test_diagonals_are_true_diagonals():
    assert scan_orders(["diagonals", "anti_diagonals"], 3, 4).tolist() == [
        [8, 4, 9, 0, 5, 10, 1, 6, 11, 2, 7, 3],
        [0, 1, 4, 2, 5, 8, 3, 6, 9, 7, 10, 11],
    ]


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (7, 13), (16, 16), (31, 2)])
def test_the_eight_ways_and_hilbert_are_permutations(size):
    axes = ["rows", "columns", "diagonals", "anti_diagonals", "hilbert"]
    found = scan_orders(axes + [f"{axis}_reversed" for axis in axes], *size)
    assert (found.sort().values == torch.arange(size[0] * size[1])).all()


def test_hilbert_steps_between_side_neighbours_on_every_rectangle():
    for height, width in [*itertools.product(range(1, 34), repeat=2), (128, 256), (90, 161)]:
        order = scan_orders(["hilbert"], height, width)[0]
        steps = (order // width).diff().abs() + (order % width).diff().abs()
        assert (steps == 1).all(), (height, width)


def test_hilbert_fills_each_square_before_it_leaves_it():
    order = scan_orders(["hilbert"], 16, 32)[0]
    for side in 2, 4, 8, 16:
        squares = (order // 32 // side * 32 + order % 32 // side).view(-1, side * side)
        assert (squares == squares[:, :1]).all()
