"""Counts a network's multiply-adds."""

from typing import Any

import torch
from mmengine.config import Config

from ..config.pipelines import training_size
from ..model_file import build_network
from ..models.parts import count_parameters
from ..ops.scan.backends import default_backends
from ..ops.scan.operator import SCAN_OPERATOR

# For each token, channel and state: the decay, the input through B, and the output through C.
_SCAN_MACS = 3


def _scan_flops(x: Any, delta: torch.Size, A: torch.Size, *rest: Any, **named: Any) -> int:
    return 2 * _SCAN_MACS * delta.numel() * A[-1]


def _attention_flops(
    query: torch.Size, key: torch.Size, value: torch.Size, *rest: Any, **named: Any
) -> int:
    return 2 * query[:-1].numel() * key[-2] * (key[-1] + value[-1])


def count_macs(network: Any, bands: int, height: int, width: int) -> int:
    """Multiply-adds in convolutions, matrix products, attention and scans, for one image."""
    from torch.utils.flop_counter import FlopCounterMode  # which imports Triton

    formulas: dict[Any, Any] = {SCAN_OPERATOR.overloadpacket: _scan_flops}
    # torch counts only its GPU's kernels for attention.
    if on_cpu := getattr(torch.ops.aten, "_scaled_dot_product_flash_attention_for_cpu", None):
        formulas[on_cpu] = _attention_flops
    images = torch.zeros(1, bands, height, width, device=network.data_preprocessor.device)
    counter = FlopCounterMode(display=False, custom_mapping=formulas)
    # Under the torch back end Mamba-2 is matrix products, which do more work than the recurrence.
    with torch.no_grad(), default_backends(), counter:
        network.encode_decode(images, [{"img_shape": (height, width)}])
    return counter.get_total_flops() // 2


def network_complexity(config: Config) -> dict[str, Any]:
    """The parameters and multiply-adds of a config's network, at the recipe's size."""
    height, width = training_size(config)
    bands = config.model.backbone.get("in_channels", 3)
    network = build_network(config.model, config.filename)
    params, macs = count_parameters(network), count_macs(network, bands, height, width)
    return {"params": params, "macs": macs, "size": [height, width], "bands": bands}
