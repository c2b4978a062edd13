"""`Mamba` and `Mamba2`, with mamba-ssm's constructors and weights, on any device."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..utils.errors import InputError
from .layers.mamba import MambaMixer, initial_step_bias
from .layers.mamba2 import Mamba2Mixer


def _refuse(layer: nn.Module, **is_given: bool) -> None:
    if names := [name for name, given in is_given.items() if given]:
        raise InputError(f"This {type(layer).__name__} does not support {', '.join(names)}.")


def _adapt(
    layer: Any, step_bias: Tensor, dt_range: Sequence[float], dt_init_floor: float, bias: bool,
    conv_bias: bool,
) -> None:  # fmt: skip
    """Apply the settings that the two share, and that our mixers lack."""
    floor = math.log(math.expm1(dt_init_floor)) if dt_init_floor > 0 else -math.inf
    step_bias.data = initial_step_bias(len(step_bias), *dt_range).clamp(min=floor)
    for name in ("in_proj", "out_proj") if bias else ():
        setattr(layer, name, nn.Linear(*reversed(getattr(layer, name).weight.shape)))
    layer.conv1d.padding, layer.act = (layer.d_conv - 1,), nn.SiLU()  # for subclasses
    if not conv_bias:
        layer.conv1d.bias = None
    layer.A_log._no_weight_decay = layer.D._no_weight_decay = True  # other optimisers look for this


class _WholeSequences(nn.Module):
    def step(self, *arguments: Any, **settings: Any) -> None:
        _refuse(self, step=True)

    def allocate_inference_cache(self, *arguments: Any, **settings: Any) -> None:
        _refuse(self, allocate_inference_cache=True)


class Mamba(MambaMixer, _WholeSequences):
    """`mamba_ssm.Mamba` on `(N, length, d_model)`. `use_fast_path` changes nothing."""

    def __init__(
        self, d_model: int, d_state: int = 16, d_conv: int = 4, expand: float = 2,
        dt_rank: int | str = "auto", dt_min: float = 0.001, dt_max: float = 0.1,
        dt_init: str = "random", dt_scale: float = 1.0, dt_init_floor: float = 1e-4,
        conv_bias: bool = True, bias: bool = False, use_fast_path: bool = True,
        layer_idx: int | None = None, device: Any = None, dtype: torch.dtype | None = None,
    ) -> None:  # fmt: skip
        self.dt_rank = math.ceil(d_model / 16) if dt_rank == "auto" else int(dt_rank)
        super().__init__(d_model, ("rows",), d_state, d_conv, expand, self.dt_rank)
        _refuse(self, dt_init=dt_init not in ("random", "constant"))
        self.d_model, self.d_state, self.d_conv, self.expand = d_model, d_state, d_conv, expand
        self.d_inner, self.layer_idx = len(self.D), layer_idx
        # A linear layer, as subclasses expect. The scan still adds its bias.
        self.dt_proj: Any = nn.Linear(self.dt_rank, self.d_inner)
        self.dt_proj.bias._no_reinit = True  # type: ignore[attr-defined]
        bound = dt_scale * self.dt_rank**-0.5
        nn.init.uniform_(self.dt_proj.weight, bound if dt_init == "constant" else -bound, bound)
        _adapt(self, self.dt_proj.bias, (dt_min, dt_max), dt_init_floor, bias, conv_bias)
        for layer in self.children():  # A and D stay in float32, as theirs do
            layer.to(dtype=dtype)
        self.to(device)

    def select(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        low_rank, B, C = self.x_proj(x)[None].split(self.split_sizes, 2)
        return low_rank @ self.dt_proj.weight.T, B, C

    def forward(self, hidden_states: Tensor, inference_params: Any = None) -> Tensor:
        _refuse(self, inference_params=inference_params is not None)
        return super().forward(hidden_states[:, None])[:, 0]


class Mamba2(Mamba2Mixer, _WholeSequences):
    """`mamba_ssm.Mamba2` on `(N, length, d_model)`. Its kernels' options change nothing."""

    def __init__(
        self, d_model: int, d_state: int = 128, d_conv: int = 4, conv_init: float | None = None,
        expand: int = 2, headdim: int = 64, d_ssm: int | None = None, ngroups: int = 1,
        A_init_range: Sequence[float] = (1, 16), D_has_hdim: bool = False, rmsnorm: bool = True,
        norm_before_gate: bool = False, dt_min: float = 0.001, dt_max: float = 0.1,
        dt_init_floor: float = 1e-4, dt_limit: Sequence[float] = (0.0, math.inf),
        bias: bool = False, conv_bias: bool = True, chunk_size: int = 256,
        use_mem_eff_path: bool = True, layer_idx: int | None = None, process_group: Any = None,
        sequence_parallel: bool = True, device: Any = None, dtype: torch.dtype | None = None,
    ) -> None:  # fmt: skip
        super().__init__(d_model, d_state, d_conv, expand, headdim, ngroups)
        _refuse(
            self, d_ssm=d_ssm not in (None, expand * d_model), D_has_hdim=D_has_hdim,
            rmsnorm=not rmsnorm, norm_before_gate=norm_before_gate,
            dt_limit=tuple(dt_limit) != (0, math.inf), process_group=process_group is not None,
        )  # fmt: skip
        self.d_model, self.d_state, self.d_conv, self.expand = d_model, d_state, d_conv, expand
        self.d_inner, self.headdim, self.ngroups = expand * d_model, headdim, ngroups
        self.nheads, self.layer_idx = len(self.D), layer_idx
        if conv_init is not None:
            nn.init.uniform_(self.conv1d.weight, -conv_init, conv_init)
        self.A_log.data.uniform_(*A_init_range).log_()
        _adapt(self, self.dt_bias, (dt_min, dt_max), dt_init_floor, bias, conv_bias)
        self.dt_bias._no_weight_decay = True  # type: ignore[attr-defined]
        self.to(device, dtype)

    def forward(  # type: ignore[override]
        self, u: Tensor, seqlen: int | None = None, seq_idx: Tensor | None = None,
        cu_seqlens: Tensor | None = None, inference_params: Any = None,
    ) -> Tensor:  # fmt: skip
        """With `seqlen`, `u` is `(N x seqlen, d_model)`."""
        _refuse(
            self, seq_idx=seq_idx is not None, cu_seqlens=cu_seqlens is not None,
            inference_params=inference_params is not None,
        )  # fmt: skip
        sequences = u if seqlen is None else u.unflatten(0, (-1, seqlen))
        return super().forward(sequences).view(u.shape)
