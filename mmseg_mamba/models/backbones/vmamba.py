"""VMamba, which takes its authors' checkpoints as they are."""

import re
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...compat import before_loading
from ...io.checkpoints import load_safely, local_file
from ...registry import register_part
from ...utils.errors import InputError
from ..layers.conv_blocks import BATCH_NORM, conv_norm_relu
from ..layers.vss_block import VSSBlock
from ..parts import Part
from ..stem import adapt_stem
from .pretrained import PretrainedBackbone


class _Size(NamedTuple):
    width: int  # of the first stage; each later one doubles it
    depths: tuple[int, ...]
    expand: int
    drop_path_rate: float
    imagenet: str  # the name of the authors' checkpoint


_SIZES = {
    "tiny": _Size(96, (2, 2, 8, 2), 1, 0.2, "vssm1_tiny_0230s_ckpt_epoch_264.pth"),
    "small": _Size(96, (2, 2, 15, 2), 2, 0.3, "vssm_small_0229_ckpt_epoch_222.pth"),
    "base": _Size(128, (2, 2, 15, 2), 2, 0.6, "vssm_base_0229_ckpt_epoch_237.pth"),
}
_RELEASES = "https://github.com/MzeroMiko/VMamba/releases/download/%23v2cls/"
_STEM = "patch_embed.0.weight"


class _MapNorm(nn.LayerNorm):
    """Over the channels of `(N, C, H, W)`."""

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def _numbered(layers: dict[int, nn.Module]) -> nn.Sequential:
    """With the checkpoints' numbers, which skip layers that only permuted."""
    return nn.Sequential(OrderedDict((str(number), layer) for number, layer in layers.items()))


def _halving(in_channels: int, out_channels: int) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, 3, 2, 1)


@register_part
class VMamba(PretrainedBackbone):
    """Returns the maps at strides 4, 8, 16 and 32. It ends with the last of `out_indices`.

    Args:
        arch: "tiny", "small" or "base".
        pretrained: The path or URL of an official ImageNet or ADE20K checkpoint of that size.
            True downloads the first.
        drop_path_rate: Of the last block. Default: the authors' for that size.
        detail_channels: The width of a convolution that adds a map at stride 2, before the others.
        norm_cfg: That convolution's. All other norms are layer norms.
    """

    def __init__(
        self,
        arch: str = "tiny",
        pretrained: bool | str | Path | None = None,
        in_channels: int = 3,
        out_indices: Sequence[int] = (0, 1, 2, 3),
        drop_path_rate: float | None = None,
        detail_channels: int = 0,
        norm_cfg: Part | None = None,
        init_cfg: Part | list[Part] | None = None,
        **staged_settings: Any,
    ) -> None:
        # MMEngine's own loader would not find the weights in the authors' files.
        steps = [init_cfg] if isinstance(init_cfg, dict) else init_cfg or []
        loading = next((step for step in steps if step.get("type") == "Pretrained"), {})
        pretrained, self.prefix = loading.get("checkpoint", pretrained), loading.get("prefix") or ""
        init_cfg = [step for step in steps if step is not loading] or None
        super().__init__(out_indices, init_cfg=init_cfg, **staged_settings)
        if arch not in _SIZES:
            raise InputError(f"VMamba's arch is one of {list(_SIZES)}, not {arch!r}.")
        if norm_cfg and not detail_channels and norm_cfg["type"] != "LN":
            raise InputError(f"VMamba has only layer norms, so norm_cfg can't be {norm_cfg}.")
        width, depths, expand, rate, imagenet = _SIZES[arch]
        self.arch, self.pretrained = (
            arch,
            _RELEASES + imagenet if pretrained is True else pretrained,
        )
        rates = iter(
            np.linspace(0, rate if drop_path_rate is None else drop_path_rate, sum(depths))
        )
        self.patch_embed = _numbered({
            0: _halving(in_channels, width // 2), 2: _MapNorm(width // 2), 4: nn.GELU(),
            5: _halving(width // 2, width), 7: _MapNorm(width),
        })  # fmt: skip
        self.layers = nn.ModuleList()
        self.returned = [index % len(depths) for index in self.out_indices or range(len(depths))]
        for level, depth in enumerate(depths[: max(self.returned) + 1]):
            own = width << level
            blocks = nn.Sequential(
                *(VSSBlock(own, expand, float(next(rates))) for _ in range(depth))
            )
            self.layers.append(layer := nn.ModuleDict({"blocks": blocks}))
            if level < max(self.returned):
                layer["downsample"] = _numbered({1: _halving(own, 2 * own), 3: _MapNorm(2 * own)})
            if level in self.returned:
                self.add_module(f"outnorm{level}", nn.LayerNorm(own))
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=0.02)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        self.out_channels, self.detail = [width << level for level in self.returned], None
        if detail_channels:
            self.detail = conv_norm_relu(in_channels, detail_channels, 3, 2, norm_cfg or BATCH_NORM)
            self.out_channels.insert(0, detail_channels)
        before_loading(self, VMamba.respell)
        self.finish(len(depths))

    def stage_modules(self) -> list[list[nn.Module]]:
        """The output norms stay free, since ImageNet's checkpoints have none."""
        return [[self.patch_embed], *([layer] for layer in self.layers)]

    def respell(self, weights: dict[str, Any], prefix: str, *unused: Any) -> None:
        for name, own in self.named_parameters():
            dotted = re.sub(r"(x_proj|dt_projs)_(weight|bias)$", r"\1.\2", name)
            given = weights.pop(prefix + name, weights.pop(prefix + dotted, None))
            if isinstance(given, Tensor):
                # A linear layer may be stored as a convolution, and the four scans' as one.
                is_same = given.numel() == own.numel() and _columns(given) == _columns(own)
                is_same = is_same or (given.shape == (own.numel(),) and "bias" in name)
                weights[prefix + name] = given.reshape(own.shape) if is_same else given

    def init_weights(self) -> None:
        if self.init_cfg:
            super().init_weights()
        if self.pretrained:
            self.load_state_dict(self._read_pretrained(), strict=False)

    def _read_pretrained(self) -> dict[str, Tensor]:
        content = load_safely(local_file(self.pretrained))
        stored = content.get("model", content.get("state_dict", content))
        prefix = re.compile(rf"^(module\.)?({re.escape(self.prefix or 'backbone')}\.?)?")
        entries = stored.items() if isinstance(stored, dict) else ()
        given = {prefix.sub("", str(name)): value for name, value in entries}
        self.respell(given, "")
        own = self.pretrained_weights()
        if _STEM in given and given[_STEM].shape[1:] == (3, 3, 3):
            given[_STEM] = adapt_stem(given[_STEM], own[_STEM].shape[1])
        last = len(self.layers) - 1
        deeper = rf"layers\.({last}\.downsample|[{last + 1}-9])"
        unused = rf"(classifier|\w+_head|neck|detail|outnorm\d|{deeper})\."
        faults = [f"it also has {n}" for n in given if n not in own and not re.match(unused, n)]
        has_output_norms = any(name.startswith("outnorm") for name in given)
        for name, weight in own.items():
            if name not in given and (has_output_norms or not name.startswith("outnorm")):
                faults.append(f"it lacks {name}")
            elif (shape := given.get(name, weight).shape) != weight.shape:
                faults.append(f"its {name} is {tuple(shape)}, not {tuple(weight.shape)}")
        if faults:
            raise InputError(f"{self.pretrained} is not VMamba {self.arch}: {faults[0]}.")
        return {name: given[name] for name in own if name in given}

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        images = images.contiguous(memory_format=torch.channels_last)
        x, levels = self.patch_embed(images), []
        layer: Any
        for layer in self.layers:
            levels.append(self.run(layer["blocks"], x.permute(0, 2, 3, 1)))
            if "downsample" in layer:
                x = layer["downsample"](levels[-1].permute(0, 3, 1, 2))
        normed = (getattr(self, f"outnorm{level}")(levels[level]) for level in self.returned)
        maps = tuple(tokens.permute(0, 3, 1, 2) for tokens in normed)
        return maps if self.detail is None else (self.detail(images), *maps)


def _columns(weight: Tensor) -> int:
    return next((side for side in reversed(weight.shape) if side > 1), 1)
