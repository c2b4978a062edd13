"""An optimiser for short runs, and the parameter groups that scans and pretrained weights need."""

from collections import defaultdict
from contextlib import nullcontext
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmseg.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS, OPTIMIZERS
from torch import Tensor, nn

from ..compat import native_half_types
from ..models.backbones.pretrained import PretrainedBackbone
from ..utils.errors import InputError

_SCAN_PARAMETERS = ("A_log", "D", "dt_bias", "dt_proj.bias", "A_logs", "Ds", "dt_projs_bias")
_CLASSIFIERS = ("conv_seg", "coarse_seg", "correction")
_NARROWEST_MATRIX = 16
# Muon's published quintic, which drives every singular value towards 1.
_NEWTON_SCHULZ, _NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon for the groups that are marked `is_matrix`, and AdamW for the others.

    Muon makes each weight matrix's update orthogonal, so that all its directions are learnt equally
    fast. The update is scaled to the size of AdamW's, so the two share a learning rate. torch's own
    Muon takes no convolutions, and needs torch 2.9.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        all_groups = self.param_groups
        for group in all_groups:
            if group.get("is_matrix"):
                self._step_matrices(group)
        self.param_groups = [group for group in all_groups if not group.get("is_matrix")]
        try:
            super().step()
        finally:
            self.param_groups = all_groups

    def _step_matrices(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for weights in by_shape.values():
            directions = [self._nesterov(weight, group["betas"][0]) for weight in weights]
            updates = orthogonalised(torch.stack(directions).flatten(2))
            rate = group["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(weight.shape), alpha=-rate)

    def _nesterov(self, weight: Any, beta: float) -> Tensor:
        state = self.state[weight]
        if not state:  # AdamW expects a `step` in every state that it loads
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - beta), beta)


def orthogonalised(matrices: Tensor) -> Tensor:
    """The `(N, rows, columns)` matrices with their singular values all brought near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12)
    dtype = torch.bfloat16 if "bfloat16" in native_half_types(x.device) else torch.float32
    x, (a, b, c) = x.to(dtype).contiguous(), _NEWTON_SCHULZ
    with torch.autocast(x.device.type, enabled=False) if x.is_cpu or x.is_cuda else nullcontext():
        for _ in range(_NEWTON_SCHULZ_STEPS):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class GroupedOptimWrapperConstructor:
    """Gives scans and pretrained encoders optimiser settings of their own.

    In `paramwise_cfg`, `scan` has the settings of the scans' decays, steps and skip weights, whose
    gradients are tiny. `encoder_lr_mult` scales the rate of a backbone's pretrained weights,
    and `encoder_matrix_lr_mult`, if given, that of its weight matrices.
    """

    def __init__(
        self, optim_wrapper_cfg: dict[str, Any], paramwise_cfg: dict[str, Any] | None = None
    ) -> None:
        self.wrapper, settings = dict(optim_wrapper_cfg), dict(paramwise_cfg or {})
        self.optimiser = dict(self.wrapper.pop("optimizer"))
        self.scan = settings.pop("scan", {})
        self.encoder_lr_mult = settings.pop("encoder_lr_mult", 1)
        self.encoder_matrix_lr_mult = settings.pop("encoder_matrix_lr_mult", self.encoder_lr_mult)
        if settings:
            raise InputError(
                "Here paramwise_cfg takes scan, encoder_lr_mult and encoder_matrix_lr_mult, "
                f"not {list(settings)}. "
                "For MMEngine's settings, use its constructor: DefaultOptimWrapperConstructor."
            )

    def __call__(self, model: nn.Module) -> OptimWrapper:
        encoders = (each for each in model.modules() if isinstance(each, PretrainedBackbone))
        pretrained = {weight for each in encoders for weight in each.pretrained_weights().values()}
        scan, others = [], defaultdict(list)
        for name, weight in model.named_parameters():
            if name.endswith(tuple(f".{own}" for own in _SCAN_PARAMETERS)):
                scan.append(weight)
            else:
                others[weight in pretrained, _is_hidden_matrix(name, weight)].append(weight)
        groups = []
        for (is_pretrained, is_matrix), weights in sorted(others.items()):
            scale = self.encoder_matrix_lr_mult if is_matrix else self.encoder_lr_mult
            rate = self.optimiser["lr"] * (scale if is_pretrained else 1)
            groups.append({"params": weights, "lr": rate, "is_matrix": is_matrix})
        if scan:
            groups.append({"params": scan, **self.scan})
        optimiser = OPTIMIZERS.build({**self.optimiser, "params": groups})
        return OPTIM_WRAPPERS.build(
            {"type": "OptimWrapper", **self.wrapper, "optimizer": optimiser}
        )


def _is_hidden_matrix(name: str, weight: Tensor) -> bool:
    """Muon does not suit depthwise, first or last layers, nor embeddings."""
    layer, _, kind = name.rpartition(".")
    is_wide = weight.ndim > 1 and weight.shape[1] >= _NARROWEST_MATRIX
    return is_wide and kind == "weight" and not layer.endswith((*_CLASSIFIERS, "dt_proj"))
