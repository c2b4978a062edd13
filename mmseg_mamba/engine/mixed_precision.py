"""`--amp` on any device."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.optim import OptimWrapper
from mmseg.registry import OPTIM_WRAPPERS
from torch import nn

from ..errors import InputError


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """bfloat16 on CPU, which MMEngine's wrapper refuses. That type needs no loss scaling."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield


def use_mixed_precision(config: Config) -> None:
    """bfloat16 where the device has it, else float16 with loss scaling."""
    wrapper, device = config.optim_wrapper, get_device()
    if training_precision(config) != "float32":
        return
    if wrapper.get("type", "OptimWrapper") != "OptimWrapper" or device not in ("cpu", "cuda"):
        raise InputError(f"--amp needs a plain OptimWrapper on CPU or CUDA; this is on {device}.")
    if device == "cpu":
        wrapper.type = "CpuAmpOptimWrapper"
    else:
        dtype = "bfloat16" if torch.cuda.get_device_capability()[0] >= 8 else "float16"
        wrapper.update(type="AmpOptimWrapper", dtype=dtype)


def training_precision(config: Config) -> str:
    wrapper = config.optim_wrapper
    by_type = {
        "CpuAmpOptimWrapper": "bfloat16",
        "AmpOptimWrapper": wrapper.get("dtype") or "float16",
    }
    return str(by_type.get(wrapper.get("type"), "float32"))
