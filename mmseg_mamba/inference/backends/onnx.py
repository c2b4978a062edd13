"""Runs an exported model in ONNX Runtime."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...model_file import ModelCard
from ...models.segmentors.tiled import padded_forward
from ...utils.errors import InputError

CARD_KEY, HEAD_KEY = "mmseg_mamba", "mmseg_mamba_head"


def open_session(path: Path) -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise InputError(f"{path} needs this package's `onnx` extra.") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Or its idle threads would hold the cores that torch and Numba need between calls.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise InputError(f"{path} can't be loaded: {error}") from None


class OnnxBackend:
    """The graph normalises for itself. It is given one image at a time, which all exports take."""

    blank, precision, device = float("nan"), "float32", torch.device("cpu")
    is_per_pixel = False

    def __init__(self, path: Path, device: str | torch.device | None, precision: str) -> None:
        if not path.is_file():
            raise InputError(f"There is no model file {path}.")
        if str(device or "cpu") != "cpu" or precision not in ("auto", "float32"):
            raise InputError(f"{path} runs on the CPU in float32 here; else use its model.pth.")
        self.session, self.process = open_session(path), os.getpid()
        metadata = self.session.get_modelmeta().custom_metadata_map
        card = ModelCard.from_meta(json.loads(metadata.get(CARD_KEY, "{}")), path)
        if card is None:
            raise InputError(f"{path} was not written by `mmseg-mamba export`.")
        self.card, self.path, head = card, path.absolute(), json.loads(metadata[HEAD_KEY])
        self.threshold: float | None = head["threshold"]
        self.align_corners: bool = head["align_corners"]
        _, self.out_channels, *self.size = self.session.get_outputs()[1].shape

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, None, "auto")

    def prepare(self, images: Sequence[np.ndarray]) -> Tensor:
        if self.process != os.getpid():  # a fork has neither the session's threads nor torch's
            torch.set_num_threads(1)
            self.parents_session = self.session  # freeing it would wait for those threads
            self.session, self.process = open_session(self.path), os.getpid()
        return torch.from_numpy(np.stack(images, dtype=np.float32)).permute(0, 3, 1, 2)

    def __call__(self, inputs: Tensor) -> Tensor:
        return padded_forward(self._run, inputs, self.size, self.blank)

    coarse = __call__

    def _run(self, inputs: Tensor) -> Tensor:
        if list(inputs.shape[2:]) != self.size:
            raise InputError(
                f"{self.path} was exported for {self.size[0]}x{self.size[1]}, but this input needs "
                f"{inputs.shape[2]}x{inputs.shape[3]}. Use its model.pth, or export with --size."
            )
        images = inputs.permute(0, 2, 3, 1).contiguous().numpy()
        logits = [self.session.run(["logits"], {"image": one[None]})[0] for one in images]
        return torch.from_numpy(np.concatenate(logits))
