"""MMSeg's MobileNetV2 for any number of bands."""

import re
from pathlib import Path
from typing import Any

import torch
from mmseg.models.backbones import MobileNetV2
from torch import Tensor, nn

from ...io.checkpoints import load_safely, local_file
from ...registry import register_part
from ...utils.errors import InputError
from ..stem import adapt_stem

# timm's names within a block, in the order of MMSeg's layers; the first block does not expand.
_FIRST_BLOCK = ("conv_dw", "bn1", "conv_pw", "bn2")
_OTHER_BLOCKS = ("conv_pw", "bn1", "conv_dw", "bn2", "conv_pwl", "bn3")


@register_part
class BandMobileNetV2(MobileNetV2):
    """Returns the maps at strides 2, 4, 8, 16 and 32 by default.

    Args:
        pretrained: ImageNet weights: a Hugging Face name such as "timm/mobilenetv2_100.ra_in1k",
            or a file of timm's or mmpretrain's. The first convolution is adapted to the bands.
    """

    def __init__(
        self,
        in_channels: int = 3,
        out_indices: tuple[int, ...] = (0, 1, 2, 4, 6),
        pretrained: str | None = None,
        **mmseg_settings: Any,
    ) -> None:
        super().__init__(out_indices=out_indices, **mmseg_settings)
        self.conv1.conv = nn.Conv2d(in_channels, self.conv1.out_channels, 3, 2, 1, bias=False)
        self.weights_source = pretrained
        self.train()  # which freezes; several processes need that done before they wrap it

    def init_weights(self) -> None:
        super().init_weights()
        if self.weights_source is None:
            return
        given = {_own_name(name): value for name, value in _read(self.weights_source).items()}
        own, stem = self.state_dict(), "conv1.conv.weight"
        if stem in given:
            given[stem] = adapt_stem(given[stem], self.conv1.conv.in_channels)
        for name, value in own.items():
            if value.ndim and (name not in given or given[name].shape != value.shape):
                fault = f"its {name} has another shape" if name in given else f"it lacks {name}"
                raise InputError(f"{self.weights_source} is not this MobileNetV2: {fault}.")
        self.load_state_dict({name: given.get(name, value) for name, value in own.items()})

    def train(self, mode: bool = True) -> "BandMobileNetV2":
        super().train(mode)  # MMSeg's returns None, and so does its `eval`
        self.conv1.train(mode and self.frozen_stages < 0 and not self.norm_eval)
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        maps = super().forward(images.contiguous(memory_format=torch.channels_last))
        return (maps,) if isinstance(maps, Tensor) else maps


def _own_name(name: str) -> str:
    if block := re.fullmatch(r"blocks\.(\d)\.(\d)\.(\w+)\.(\w+)", name):
        stage, index, part, rest = block.groups()
        parts = _FIRST_BLOCK if stage == "0" else _OTHER_BLOCKS
        if part in parts:
            layer, is_norm = divmod(parts.index(part), 2)
            return (
                f"layer{int(stage) + 1}.{index}.conv.{layer}.{'bn' if is_norm else 'conv'}.{rest}"
            )
    name = re.sub(r"^bn1\.", "conv1.bn.", name.removeprefix("backbone."))
    return name.replace("conv_stem.", "conv1.conv.")


def _read(source: str) -> dict[str, Tensor]:
    try:
        if Path(source).suffix in (".pth", ".pt", ".bin"):
            checkpoint = load_safely(local_file(source))
            return checkpoint.get("state_dict", checkpoint)
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        is_file = source.endswith(".safetensors")
        return load_file(source if is_file else hf_hub_download(source, "model.safetensors"))
    except ImportError:
        raise InputError(f"{source} needs this package's `pretrain` extra.") from None
    except Exception as error:  # the hub and both readers each have their own types
        raise InputError(
            f"The weights {source} can't be read: {error}".partition("\n")[0]
        ) from None
