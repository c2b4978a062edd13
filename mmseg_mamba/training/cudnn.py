"""cuDNN's benchmark mode, for the training steps alone: elsewhere it would tune for every size."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.config import Config


def asks_for_cudnn_tuning(config: Config) -> bool:
    """In validation too, as MMSeg's runtime does."""
    is_deterministic = config.get("randomness", {}).get("deterministic")
    return bool(config.get("env_cfg", {}).get("cudnn_benchmark") and not is_deterministic)


def wants_cudnn_tuning(config: Config) -> bool:
    """Whether the batches have one size, and the config leaves the choice to us."""
    is_chosen = "cudnn_benchmark" in config.get("env_cfg", {})
    is_deterministic = config.get("randomness", {}).get("deterministic")
    has_one_size = config.model.get("data_preprocessor", {}).get("size")
    return bool(has_one_size and not is_chosen and not is_deterministic)


@contextmanager
def tuning_cudnn() -> Iterator[None]:
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before
