"""Any of timm's encoders as a backbone, with its pretrained weights."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...registry import register_part
from ...utils.errors import InputError
from ..layers.conv_blocks import BATCH_NORM, conv_norm_relu
from ..parts import Part
from .pretrained import PretrainedBackbone

# How timm's transformers are told to take any size: the plain ones, and those with windows.
_ANY_SIZE_OPTIONS = ({"dynamic_img_size": True}, {"strict_img_size": False})


@register_part
class TimmEncoder(PretrainedBackbone):
    """Returns a timm model's feature maps from fine to coarse, and states their `out_channels`.

    Args:
        model_name: Such as "convnext_atto.d2_in1k".
        pretrained: True downloads that model's weights as training starts, a path reads them from
            a file, and False trains from scratch. timm adapts them to `in_channels` bands.
        max_stride: Deeper stages are left out.
        detail_channels: If the model has no map at stride 2, one convolution of this width adds it.
        options: Passed on to `timm.create_model`.
        norm_cfg: That convolution's. The encoder keeps the norms that it was trained with.
    """

    def __init__(
        self,
        model_name: str,
        in_channels: int = 3,
        pretrained: bool | str | None = True,
        max_stride: int = 32,
        detail_channels: int = 0,
        options: dict[str, Any] | None = None,
        norm_cfg: Part = BATCH_NORM,
        init_cfg: Part | list[Part] | None = None,
        **staged_settings: Any,
    ) -> None:
        super().__init__(init_cfg=init_cfg, **staged_settings)
        # These would make timm fetch or read something whenever a stored model is loaded.
        if ":" in model_name or {"pretrained", "checkpoint_path"} & set(options or {}):
            raise InputError(
                f"TimmEncoder can't build {model_name} from an outside source. Give timm's own "
                "name as model_name, such as resnet18.a1_in1k, and a file of weights as pretrained."
            )
        self.model_name, self.pretrained = model_name, pretrained
        self.options = {"features_only": True, "in_chans": in_channels, **(options or {})}
        self.encoder = self._create_for_any_size()
        info = self.encoder.feature_info
        if max(info.reduction()) > max_stride:
            levels = zip(info.out_indices, info.reduction(), strict=True)
            kept = tuple(index for index, stride in levels if stride <= max_stride)
            if not kept:
                raise InputError(f"{model_name} has no map at a stride of up to {max_stride}.")
            self.options["out_indices"] = kept
            self.encoder = self._create()
        self.out_channels = list(self.encoder.feature_info.channels())
        self.strides = self.encoder.feature_info.reduction()
        self.detail = None
        if detail_channels and min(info.reduction()) > 2:
            self.detail = conv_norm_relu(in_channels, detail_channels, 3, 2, norm_cfg)
            self.out_channels.insert(0, detail_channels)
        elif norm_cfg["type"] != "BN" or not norm_cfg.get("requires_grad", True):
            raise InputError(f"{model_name} keeps its own norms, so norm_cfg would do nothing.")
        if self.with_cp:
            getattr(self.encoder, "model", self.encoder).set_grad_checkpointing(True)
        self.finish(len(self.out_channels))
        self.out_channels = list(self.chosen(self.out_channels))

    def stage_modules(self) -> list[list[nn.Module]]:
        """A stage ends in the module that gives a map. The stem is all before the first."""
        ends = [name.replace(".", "_") for name in self.encoder.feature_info.module_name()]
        stages: list[list[nn.Module]] = [[], []]

        def visit(module: nn.Module, path: str) -> None:
            for name, child in module.named_children():
                own = f"{path}{name}".removeprefix("model_")
                if own in ends:
                    stages[-1].append(child)
                    stages.append([])
                elif own == "model" or any(end.startswith(f"{own}_") for end in ends):
                    visit(child, f"{own}_")
                else:
                    stages[-1 if stages[1] else 0].append(child)

        visit(self.encoder, "")
        return stages[:-1]

    def _create(self, **more_options: Any) -> Any:
        return _import_timm().create_model(self.model_name, **self.options, **more_options)

    def _create_for_any_size(self) -> Any:
        try:
            encoder = self._create()
        except RuntimeError as error:
            raise InputError(f"timm can't build {self.model_name}: {error}") from None
        if encoder.pretrained_cfg.get("fixed_input_size") and "img_size" not in self.options:
            for option in _ANY_SIZE_OPTIONS:
                with suppress(TypeError):
                    encoder = self._create(**option)
                    self.options |= option
                    break
        return encoder

    def init_weights(self) -> None:
        if self.init_cfg:
            super().init_weights()
        if not self.pretrained:
            return
        source: dict[str, Any] = {}
        if self.pretrained is not True:
            if not Path(self.pretrained).is_file():
                raise InputError(f"There is no file of weights {self.pretrained}.")
            source = {"pretrained_cfg_overlay": {"file": str(self.pretrained)}}
        with torch.random.fork_rng([]):
            untrained = dict(self._create().named_parameters())
        try:
            weights = self._create(pretrained=True, **source).state_dict()
        except Exception as error:  # the hub and the readers each have their own types
            raise InputError(self._unloadable(error)) from None
        # timm skips a weight that the file lacks, which so keeps the value that `untrained` drew.
        for name, value in untrained.items():
            if value.ndim > 1 and value.std() > 0 and torch.equal(value, weights[name]):
                raise InputError(self._unloadable(f"it lacks {name}"))
        self.encoder.load_state_dict(weights)

    def _unloadable(self, error: Exception | str) -> str:
        reason = " ".join(str(error).split())[:200]
        if self.pretrained is not True:
            return f"{self.pretrained} does not hold the weights of {self.model_name}: {reason}"
        hub_id = self.encoder.pretrained_cfg.get("hf_hub_id") or f"timm/{self.model_name}"
        return (
            f"The pretrained weights {hub_id} can't be downloaded ({reason}). On a machine that is "
            f"online, fetch https://huggingface.co/{hub_id}/resolve/main/model.safetensors, then "
            "add --cfg-options model.backbone.pretrained=model.safetensors"
        )

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        images = images.contiguous(memory_format=torch.channels_last)
        height, width = images.shape[2:]
        # An encoder that cuts the image into patches would drop the pixels that fill none.
        padding = (0, -width % max(self.strides), 0, -height % max(self.strides))
        maps = self.encoder(F.pad(images, padding) if any(padding) else images)
        if getattr(self.encoder, "output_fmt", None) == "NHWC":
            maps = [level.permute(0, 3, 1, 2) for level in maps]
        if any(padding):
            maps = [
                level[..., : math.ceil(height / stride), : math.ceil(width / stride)]
                for level, stride in zip(maps, self.strides, strict=True)
            ]
        return self.chosen(maps if self.detail is None else (self.detail(images), *maps))


def _import_timm() -> Any:
    try:
        import timm
    except (ImportError, RuntimeError, AttributeError) as error:  # torchvision of another torch
        raise InputError(
            f"This network needs timm, which can't be imported ({error}). Install the torchvision "
            f"that goes with torch {torch.__version__}, from where torch came, and then timm."
        ) from None
    return timm
