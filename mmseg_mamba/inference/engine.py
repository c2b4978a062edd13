"""Runs a network on batches of pictures."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from mmseg.models import EncoderDecoder, SegDataPreProcessor
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor

from ..errors import InputError
from ..model_file import ModelCard, build_network, weight_mismatch
from ..models.parts import resize_to
from ..ops import choose_backend
from .cuda_graph import Replayed
from .frozen import fold_norms, last_head, pack_convolutions

PRECISIONS = ("auto", "float32", "float16", "bfloat16")


class Engine(Protocol):
    device: torch.device
    precision: str
    blank: float  # a prepared pixel that has no data
    out_channels: int
    threshold: float | None
    align_corners: bool

    def prepare(self, pictures: Sequence[np.ndarray]) -> Tensor:
        """`(N, bands, H, W)` on the device, from equal RGB arrays; it may be padded."""

    def __call__(self, inputs: Tensor) -> Tensor:
        """float32 logits, at the size of `inputs`."""

    def coarse(self, inputs: Tensor) -> Tensor:
        """float32 logits that give those when they are enlarged bilinearly."""


def native_half_types(device: torch.device) -> list[str]:
    """The 16-bit types in which the hardware computes, the more precise first."""
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return ["float16"] * (generation >= 7) + ["bfloat16"] * (generation >= 8)
    has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)  # from torch 2.4
    return ["bfloat16"] * (device.type == "cpu" and has_bfloat16())


def load_network(card: ModelCard, weights: Mapping[str, Tensor], source: object) -> EncoderDecoder:
    """On the CPU, with its norms folded and no auxiliary head."""
    network = build_network(card.network, source)
    if mismatch := weight_mismatch(network, weights):
        raise InputError(f"{source} does not fit its network: {mismatch}.")
    network.load_state_dict(weights)
    network.auxiliary_head = None
    return fold_norms(network)


class TorchEngine:
    """With "auto", a half type is used only if training found that it gives this model's masks."""

    blank = 0.0

    def __init__(
        self, card: ModelCard, network: EncoderDecoder, device: torch.device, precision: str
    ) -> None:
        if precision not in PRECISIONS or (precision == "float16" and device.type != "cuda"):
            raise InputError(f"The precision can't be {precision!r} here; see {PRECISIONS}.")
        if precision == "auto":
            safe = card.training.get("half_precision", {})
            precision = next(
                (name for name in native_half_types(device) if safe.get(name)), "float32"
            )
        backend = choose_backend(device)
        self.network, self.device, self.precision = network.to(device), device, precision
        self.out_channels, self.align_corners = network.out_channels, network.align_corners
        self.threshold = last_head(network).threshold
        self.prepare = Normaliser(network.data_preprocessor, card.input.band_count, device)
        exact_first = card.training.get("float32_layers", {}).get(precision, 0)
        pack_convolutions(network, device, getattr(torch, precision), exact_first)
        if backend == "numba":
            from .shortcuts import take_shortcuts

            take_shortcuts(network)
        self.run = Replayed(self._forward) if device.type == "cuda" else self._forward

    def __call__(self, inputs: Tensor) -> Tensor:
        return resize_to(self.run(inputs), inputs.shape[2:], self.align_corners)

    def coarse(self, inputs: Tensor) -> Tensor:
        return self.run(inputs)

    def _forward(self, inputs: Tensor) -> Tensor:
        if self.precision == "float32":
            return _logits(self.network, inputs)
        with torch.autocast(self.device.type, getattr(torch, self.precision), cache_enabled=False):
            return _logits(self.network, inputs).float()


def _logits(network: EncoderDecoder, inputs: Tensor) -> Tensor:
    """At the head's own size, where all that MMSeg would do next is to enlarge them."""
    head = type(last_head(network))
    steps = type(network).encode_decode, head.predict, getattr(head, "predict_by_feat", None)
    if steps == (
        EncoderDecoder.encode_decode, BaseDecodeHead.predict, BaseDecodeHead.predict_by_feat
    ):  # fmt: skip
        return network.decode_head(network.extract_feat(inputs))
    return network.encode_decode(inputs, [{"img_shape": inputs.shape[2:]}] * len(inputs))


class Normaliser:
    """What a data preprocessor does in testing, for RGB arrays and staying channels-last."""

    def __init__(self, preprocessor: SegDataPreProcessor, bands: int, device: torch.device) -> None:
        if not isinstance(preprocessor, SegDataPreProcessor):
            raise InputError(
                f"{type(preprocessor).__name__} is not a preprocessor that we can run."
            )
        # Three bands reach a preprocessor as BGR.
        self.reverse = bands == 3 and not preprocessor.channel_conversion
        self.mean, self.std = (
            getattr(preprocessor, name, torch.tensor(default))
            .flatten()
            .float()
            .to(device)
            .expand(bands)
            for name, default in (("mean", 0), ("std", 1))
        )
        self.padding, self.pad_value = dict(preprocessor.test_cfg or {}), preprocessor.pad_val

    def __call__(self, pictures: Sequence[np.ndarray]) -> Tensor:
        # They travel as they are, which for 8 bits is a quarter of the bytes.
        dtype = torch.uint8 if all(each.dtype == np.uint8 for each in pictures) else torch.float32
        shape, on_gpu = (len(pictures), *pictures[0].shape), self.mean.is_cuda
        pixels = torch.empty(shape, dtype=dtype, pin_memory=on_gpu)
        for row, picture in zip(pixels, pictures, strict=True):  # torch copies on all its threads
            row.copy_(torch.from_numpy(np.require(picture, requirements=["C", "W"])))
        return self.normalise(pixels.to(self.mean.device, non_blocking=on_gpu))

    def normalise(self, pixels: Tensor) -> Tensor:
        """`(N, bands, H, W)` from `(N, H, W, bands)`, padded if the network needs that."""
        _, height, width, _ = pixels.shape
        # Row by row: torch does not vectorise over a last axis of three.
        rows = (pixels.flip(3) if self.reverse else pixels).flatten(2).to(torch.float32, copy=True)
        inputs = rows.sub_(self.mean.repeat(width)).div_(self.std.repeat(width)).view(pixels.shape)
        if pixels.is_floating_point():
            inputs = torch.where(inputs.isnan(), 0.0, inputs)
        divisor, least = self.padding.get("size_divisor") or 1, self.padding.get("size") or (0, 0)
        down, right = (
            max(-height % divisor, least[0] - height),
            max(-width % divisor, least[1] - width),
        )
        if down or right:
            inputs = F.pad(inputs, (0, 0, 0, right, 0, down), value=self.pad_value)
        return inputs.permute(0, 3, 1, 2)
