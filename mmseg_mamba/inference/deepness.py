"""Exports a model for Deepness, the QGIS plugin."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..io.images import EIGHT_BIT
from ..io.provenance import writing_result
from ..model_file import ModelCard
from ..models.logits import choose_classes, class_probabilities, logit_limit
from ..utils.errors import InputError
from .backends.onnx import open_session
from .export import (
    Export,
    WithNormalisation,
    checked_agreement,
    load_for_export,
    own_size,
    trace,
    trial_image,
)

_OVERLAP = 25  # percent, as in our own tiles


def _probabilities(logits: Tensor, threshold: float | None) -> Tensor:
    """A single logit is moved so that the likelier class is the one that its threshold picks."""
    return class_probabilities(logits - logit_limit(threshold) if logits.shape[1] == 1 else logits)


class _AsDeepnessFeedsIt(nn.Module):
    def __init__(self, whole: WithNormalisation) -> None:
        super().__init__()
        self.whole = whole

    def forward(self, image: Tensor) -> Tensor:
        logits = self.whole(255 * image.permute(0, 2, 3, 1))
        return _probabilities(logits, self.whole.network.decode_head.threshold)


def _metadata(card: ModelCard, side: int) -> dict[str, Any]:
    spec = card.input
    found = {
        "model_type": "Segmentor",
        "class_names": {str(label): name for label, name in enumerate(card.classes)},
        "tile_size": side,
        "tiles_overlap": _OVERLAP,
        # Deepness drops lower probabilities. Of more than two classes, the best may be lower.
        "seg_thresh": 0.5 if len(card.classes) == 2 else 0.0,
    }
    if spec.pixel_size and spec.median_size:
        shrinking = np.sqrt(
            np.prod(spec.median_size) / np.prod(spec.network_size(*spec.median_size))
        )
        found["resolution"] = round(float(100 * spec.pixel_size * shrinking), 4)
    return found


def export_for_deepness(model: Path, out: Path, size: tuple[int, int] | None = None) -> Export:
    card, network, reference = load_for_export(model, out)
    import onnx

    if card.input.pixel_type != EIGHT_BIT:
        raise InputError(
            f"Deepness reads 8-bit layers, but {model} was trained on "
            f"{card.input.pixel_type} pixels."
        )
    if size is not None and size[0] != size[1]:
        raise InputError(f"Deepness takes square tiles, not {size[0]}x{size[1]}.")
    side = max(size or own_size(card.input))
    traced_on, image = (trial_image(card, (side, side), seed).clip(0, 255) for seed in (0, 1))
    whole = _AsDeepnessFeedsIt(WithNormalisation(network, card.input)).eval()
    with writing_result(out, model) as partial:
        graph = trace(whole, [_as_fed(traced_on)], model, ("image", "probabilities"))
        metadata = {key: json.dumps(value) for key, value in _metadata(card, side).items()}
        onnx.helper.set_model_props(graph, metadata)
        onnx.checker.check_model(graph)
        onnx.save(graph, partial)

        (found,) = open_session(partial).run(None, {"image": _as_fed(image)[None]})
        backend = reference.backend
        logits = backend(backend.prepare([image]))[..., :side, :side]
        same = found[0].argmax(0) == choose_classes(logits[0], backend.threshold).numpy()
        error = np.abs(found - _probabilities(logits, backend.threshold).numpy()).max()
        agreement = checked_agreement(float(same.mean()), float(error), model)
    return Export((side, side), len(graph.graph.node), agreement)


def _as_fed(image: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(image.transpose(2, 0, 1) / np.float32(255))
