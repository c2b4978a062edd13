"""Runs a network in PyTorch."""

from collections.abc import Mapping

import torch
from mmseg.models import EncoderDecoder
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor

from ...compat import native_half_types
from ...model_file import ModelCard, build_network, weight_mismatch
from ...models.parts import resize_to
from ...ops import choose_backend
from ...utils.errors import InputError
from ..normaliser import Normaliser, preprocessor_spec
from ..optimize.cuda_graph import CudaGraphRunner
from ..optimize.fold import fold_norms, last_head, pack_convolutions, use_cpu_forwards

PRECISIONS = ("auto", "float32", "float16", "bfloat16")


def load_network(card: ModelCard, weights: Mapping[str, Tensor], source: object) -> EncoderDecoder:
    """Build a stored network on the CPU, with its norms folded and no auxiliary head."""
    network = build_network(card.network, source)
    if mismatch := weight_mismatch(network, weights):
        raise InputError(f"{source} does not fit its network: {mismatch}.")
    network.load_state_dict(weights)
    network.auxiliary_head = None
    return fold_norms(network)


class TorchBackend:
    """Runs an optimised network. "auto" precision is a half type only if training approved it."""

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
        scan_backend = choose_backend(device)
        self.network, self.device, self.precision = network.to(device), device, precision
        self.out_channels, self.align_corners = network.out_channels, network.align_corners
        self.threshold = last_head(network).threshold
        self.prepare = Normaliser(preprocessor_spec(card.input, network.data_preprocessor), device)
        exact_first = card.training.get("float32_layers", {}).get(precision, 0)
        pack_convolutions(network, device, getattr(torch, precision), exact_first)
        if scan_backend == "numba":
            use_cpu_forwards(network)
        self.run = CudaGraphRunner(self._forward) if device.type == "cuda" else self._forward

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
    """The logits at the head's own resolution, unless the head does more than upsample them."""
    head = type(last_head(network))
    steps = type(network).encode_decode, head.predict, getattr(head, "predict_by_feat", None)
    if steps == (
        EncoderDecoder.encode_decode, BaseDecodeHead.predict, BaseDecodeHead.predict_by_feat
    ):  # fmt: skip
        return network.decode_head(network.extract_feat(inputs))
    return network.encode_decode(inputs, [{"img_shape": inputs.shape[2:]}] * len(inputs))
