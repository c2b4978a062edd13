"""Compiles a network's training step, for `--compile`."""

from collections.abc import Mapping
from typing import Any

import torch


def compile_training(network: Any, options: Mapping[str, Any]) -> None:
    """Compile the network and its losses as one graph.

    Not the optimiser's step, as MMEngine would, which fails with `paramwise_cfg`; nor validation,
    where every new size would compile again.
    """
    from torch._inductor import config

    # On a GPU, torch 2.11 fails an assertion in this fusion, on HyMambaNet's backward pass.
    if hasattr(config.triton, "mix_order_reduction"):
        config.triton.mix_order_reduction = False
    network.loss = torch.compile(network.loss, **options)
