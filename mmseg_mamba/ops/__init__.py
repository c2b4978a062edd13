"""Scans and scan orders, on torch, Numba and Triton alone."""

from .orders import register_scan_order, scan_orders
from .scan.backends import backend_problems, choose_backend
from .scan.channels_first import selective_scan_fn
from .scan.operator import selective_scan

__all__ = [
    "backend_problems",
    "choose_backend",
    "register_scan_order",
    "scan_orders",
    "selective_scan",
    "selective_scan_fn",
]
