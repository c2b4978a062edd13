"""Scans, scan orders and deformable sampling, on torch, Numba and Triton alone."""

from .causal_conv.operator import causal_conv_silu
from .deformable.operator import deformable_sample
from .mamba2.operator import chunked_scan
from .orders.registry import register_scan_order, scan_orders
from .scan.backends import backend_problems, choose_backend
from .scan.channels_first import selective_scan_fn
from .scan.operator import selective_scan

__all__ = [
    "backend_problems",
    "causal_conv_silu",
    "choose_backend",
    "chunked_scan",
    "deformable_sample",
    "register_scan_order",
    "scan_orders",
    "selective_scan",
    "selective_scan_fn",
]
