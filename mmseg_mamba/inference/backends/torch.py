"""Runs a network in PyTorch."""

import os
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import torch
from mmseg.models import EncoderDecoder
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor

from ...compat import native_half_types
from ...model_file import ModelCard, weight_mismatch
from ...models.classic import FittedHead
from ...models.parts import Forward, resize_to
from ...utils.errors import InputError, InputWarning, memory_shortage
from ..normaliser import normaliser_for
from ..optimize.cuda_graph import CudaGraphRunner
from ..optimize.fold import last_head, optimise
from ..optimize.verify import DriftMonitor, logits_match, probe_of

PRECISIONS = ("auto", "float32", "float16", "bfloat16")

_first_process: list[int] = []  # the id of the one in which a network was first loaded


def load_network(card: ModelCard, weights: Mapping[str, Tensor], source: object) -> EncoderDecoder:
    """Build a stored network on the CPU, with no auxiliary head."""
    network = card.build(source)
    if mismatch := weight_mismatch(network, weights):
        raise InputError(f"{source} does not fit its network: {mismatch}.")
    network.load_state_dict(weights)
    network.auxiliary_head = None
    return network.requires_grad_(False)


class TorchBackend:
    """Runs a network, optimised for as long as that gives what the plain one does.

    "auto" precision is a half type only if training approved it, and until it is seen to drift.
    """

    blank = 0.0
    run: Forward
    eager: Forward  # the same, without a CUDA graph

    def __init__(
        self,
        card: ModelCard,
        weights: Mapping[str, Tensor],
        source: object,
        device: torch.device,
        precision: str = "auto",
        optimize: bool = True,
    ) -> None:
        if precision not in PRECISIONS or (precision == "float16" and device.type != "cuda"):
            raise InputError(f"The precision can't be {precision!r} here; see {PRECISIONS}.")
        _avoid_parents_threads()
        _keep_maps_on_the_heap()
        self.card, self.weights, self.source, self.device = card, weights, str(source), device
        self.asked, self.optimize = precision, optimize
        self.plain = load_network(card, weights, source).to(device)
        self.out_channels, self.align_corners = self.plain.out_channels, self.plain.align_corners
        self.is_per_pixel = isinstance(self.plain.decode_head, FittedHead)
        self.threshold = last_head(self.plain).threshold
        self.normaliser = normaliser_for(card.input, self.plain.data_preprocessor, device)
        self.monitor, self.lock, self.is_verified = DriftMonitor(self.threshold), Lock(), False
        if precision == "auto":
            approved = card.training.get("half_precision", {}) if optimize else {}
            usable = (name for name in native_half_types(device) if approved.get(name))
            precision = next(usable, "float32")
        self._use(precision, optimize)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is loaded afresh, since packed weights and locks can't be copied."""
        settings = self.source, self.device, self.asked, self.optimize
        return type(self), (self.card, self.weights, *settings)

    def prepare(self, images: Sequence[np.ndarray]) -> Tensor:
        _avoid_parents_threads()
        return self.normaliser(images)

    def __call__(self, inputs: Tensor) -> Tensor:
        return resize_to(self.coarse(inputs), inputs.shape[2:], self.align_corners)

    def coarse(self, inputs: Tensor) -> Tensor:
        with self.lock:
            if self.network is not self.plain and not self.is_verified:
                self._verify(probe_of(inputs))
            if self.asked == "auto" and self.precision != "float32" and self.monitor.is_due():
                self._check_drift(probe_of(inputs))
            run = self.run
        return run(inputs)

    def _use(self, precision: str, optimize: bool) -> None:
        network = self.plain
        if optimize:
            exact_first = self.card.training.get("float32_layers", {}).get(precision, 0)
            with torch.inference_mode(False):
                network = load_network(self.card, self.weights, self.source)
                optimise(network, self.device, getattr(torch, precision), exact_first)
        self.network, self.precision = network, precision
        self.run = self.eager = partial(_logits_in, precision, network)
        if optimize and self.device.type == "cuda":
            self.run = CudaGraphRunner(self.eager)

    def _verify(self, probe: Tensor) -> None:
        expected, wanted = _logits(self.plain, probe), self.precision
        if not self._matches(probe, expected):
            # A half type may only round badly, so float32 decides whether the network was changed.
            if wanted != "float32":
                self._use("float32", True)
            if wanted != "float32" and self._matches(probe, expected):
                self._use(wanted, True)
            else:
                self._use("float32" if self.asked == "auto" else wanted, False)
                self._warn("runs unoptimised, since optimising changed its output")
        self.is_verified = True

    def _matches(self, probe: Tensor, expected: Tensor) -> bool:
        try:
            return logits_match(self.eager(probe), expected, self.precision)
        except Exception as error:  # a network that looks inside its parts can raise anything
            if memory_shortage(error):
                raise
            return False

    def _check_drift(self, probe: Tensor) -> None:
        both = self.eager(probe), _logits(self.plain, probe)
        if self.monitor.has_drifted(
            *(resize_to(x, probe.shape[2:], self.align_corners) for x in both)
        ):
            self._warn(f"runs in float32 from here on, since {self.precision} changed its masks")
            self._use("float32", True)

    def _warn(self, what: str) -> None:
        warnings.warn(f"{self.source} {what}.", InputWarning, stacklevel=2)


def _avoid_parents_threads() -> None:
    """In a forked process, torch would wait for ever for the OpenMP threads of its parent."""
    if not _first_process:
        _first_process.append(os.getpid())
    elif _first_process[0] != os.getpid():
        torch.set_num_threads(1)


def _keep_maps_on_the_heap() -> None:
    """glibc gives memory back, to be faulted in again, until it has seen a block this large freed.

    It learns from none above 32 MiB.
    """
    np.empty(31 * 2**20, np.uint8)


def _logits_in(precision: str, network: EncoderDecoder, inputs: Tensor) -> Tensor:
    if precision == "float32":
        return _logits(network, inputs)
    with torch.autocast(inputs.device.type, getattr(torch, precision), cache_enabled=False):
        return _logits(network, inputs).float()


def _logits(network: EncoderDecoder, inputs: Tensor) -> Tensor:
    """The logits at the head's own resolution, unless the head does more than upsample them."""
    head = type(last_head(network))
    steps = type(network).encode_decode, head.predict, getattr(head, "predict_by_feat", None)
    if steps == (
        EncoderDecoder.encode_decode, BaseDecodeHead.predict, BaseDecodeHead.predict_by_feat
    ):  # fmt: skip
        return network.decode_head(network.extract_feat(inputs))
    return network.encode_decode(inputs, [{"img_shape": inputs.shape[2:]}] * len(inputs))
