import pytest
import torch

from mmseg_mamba.errors import InputError
from mmseg_mamba.ops import orders, register_scan_order, scan_orders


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
