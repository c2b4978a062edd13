"""Exports a model to ONNX, and checks the result."""

import json
import logging
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import cv2
import numpy as np
import torch
from mmseg.models import EncoderDecoder
from torch import Tensor, nn

from ..input_spec import InputSpec
from ..io.provenance import writing_result
from ..model_file import ModelCard, read_model
from ..models.classic import FittedHead
from ..models.logits import choose_classes, logit_limit
from ..ops.scan.onnx_scan import replace_stand_ins
from ..utils.errors import InputError
from ..utils.tiling import usual_stride
from .backends.onnx import CARD_KEY, HEAD_KEY, OnnxBackend
from .backends.torch import load_network
from .normaliser import Normaliser
from .optimize.fold import fold_norms
from .predictor import Predictor

_OPSET = 18
_LEAST_AGREEMENT, _LARGEST_ERROR = 0.999, 2e-3


class Export(NamedTuple):
    size: tuple[int, int]  # at which the network runs
    nodes: int
    agreement: float  # the share of pixels on which it agreed with PyTorch


class WithNormalisation(nn.Module):
    """A network with its normalisation: raw `(N, H, W, bands)` in, logits of that size out."""

    def __init__(self, network: EncoderDecoder, spec: InputSpec) -> None:
        super().__init__()
        self.network = network
        self.normaliser = Normaliser(spec, torch.device("cpu"))

    def forward(self, sized: Tensor) -> Tensor:
        inputs = self.normaliser.normalise(sized)
        logits = self.network.encode_decode(inputs, [{"img_shape": inputs.shape[2:]}])
        return logits[..., : sized.shape[1], : sized.shape[2]]


def load_for_export(model: Path, out: Path) -> tuple[ModelCard, EncoderDecoder, Predictor]:
    """The card, the network to trace, and a predictor to check the export against."""
    try:
        import onnx  # noqa: F401
        import onnxruntime  # noqa: F401
        import onnxscript  # noqa: F401
    except ImportError:
        raise InputError("Exporting needs this package's `onnx` extra.") from None
    if torch.__version__ < "2.8":
        raise InputError(f"Exporting needs torch 2.8 or later, not {torch.__version__}.")
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out} must end in .onnx.")
    card, weights = read_model(model)
    network = fold_norms(load_network(card, weights, model))
    if isinstance(network.decode_head, FittedHead):
        raise InputError(f"{model} is not a neural network, and can't be exported.")
    return (
        card,
        network,
        Predictor.from_card(card, weights, model, "cpu", "float32", optimize=False),
    )


def export_onnx(model: Path, out: Path, size: tuple[int, int] | None = None) -> Export:
    """With `size`, every shape is fixed: images are resized or tiled to it, as in training."""
    card, network, reference = load_for_export(model, out)
    import onnx

    spec, runs_at = card.input, size or own_size(card.input)
    if size is not None and spec.resize is None:
        spec = replace(spec, tile=list(size), stride=list(map(usual_stride, size)))
    elif size is not None or spec.tile is None:
        spec = replace(spec, resize=list(runs_at), keep_ratio=False, tile=None, stride=None)
    card = replace(card, input=spec)

    with writing_result(out, model) as partial:
        whole = WithNormalisation(network, card.input).eval()
        images = [trial_image(card, runs_at, seed) for seed in range(2 if size else 5)]
        graph = trace(whole, images[: len(images) // 2], model)
        _add_ends(graph, card, network, runs_at, fixed=size is not None or spec.resize is None)
        onnx.checker.check_model(graph)
        onnx.save(graph, partial)
        agreement = _compare(partial, reference, images[len(images) // 2 :], model)
    return Export(runs_at, len(graph.graph.node), agreement)


def own_size(spec: InputSpec) -> tuple[int, int]:
    if spec.tile is not None:
        return spec.tile[0], spec.tile[1]
    if spec.resize is None or (spec.keep_ratio and spec.median_size is None):
        raise InputError("This model has no size of its own. Give one with --size HEIGHT WIDTH.")
    return spec.network_size(*(spec.median_size or spec.resize))


def trial_image(card: ModelCard, size: tuple[int, int], seed: int) -> np.ndarray:
    """Random structure at several scales, with the statistics of the training images."""
    random, spec = np.random.default_rng(seed), card.input
    layers = (
        random.standard_normal((side, side, spec.band_count), np.float32) for side in (4, 16, 128)
    )
    noise = sum(np.atleast_3d(cv2.resize(layer, size[::-1])) for layer in layers)
    return np.asarray(
        noise * np.array(spec.band_deviations or 60) + (spec.band_means or 128), np.float32
    )


def _gelu(x: Any, approximate: str = "none") -> Any:
    """Export a GELU in the form that ONNX Runtime recognises and fuses."""
    from onnxscript import opset18

    op: Any = opset18
    if approximate == "tanh":
        cubic = op.Mul(x, op.Add(op.Mul(op.Mul(x, x), 0.044715), 1.0))
        return op.Mul(x, op.Sigmoid(op.Mul(cubic, (8 / np.pi) ** 0.5)))
    return op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, 2**0.5)), 1.0)), 0.5)


def _without_quadratic_rewrite() -> AbstractContextManager[Any]:
    """onnxscript's rule for joining two slices searches the whole graph from each of its nodes."""
    from onnxscript import rewriter

    name = "_DEFAULT_REWRITE_RULES"
    rules = tuple(rule for rule in getattr(rewriter, name, ()) if rule.name != "SlicesSplit")
    return mock.patch.object(rewriter, name, rules, create=True)


def trace(
    whole: nn.Module,
    images: Sequence[np.ndarray],
    source: Path,
    ends: tuple[str, str] = ("sized", "logits"),
) -> Any:
    """With more than one image, the batch's size is left free."""
    example = torch.from_numpy(np.stack(images))
    free = ({0: torch.export.Dim("batch")},) if len(images) > 1 else None
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(), _without_quadratic_rewrite():
        warnings.simplefilter("ignore")
        whole(example)  # works out the scan orders, which the trace takes as constants
        try:
            program: Any = torch.onnx.export(
                whole, (example,), dynamo=True, verbose=False, opset_version=_OPSET,
                input_names=ends[:1], output_names=ends[1:], dynamic_shapes=free,
                custom_translation_table={torch.ops.aten.gelu.default: _gelu},
            )  # fmt: skip
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).partition("\n")[0]
            raise InputError(f"{source} has a part that can't be exported: {reason}") from error
    graph = program.model_proto
    for entry in [*graph.graph.node, *graph.graph.value_info, *graph.graph.input, graph.graph]:
        entry.ClearField("metadata_props")  # stack traces, with this machine's paths
    replace_stand_ins(graph)
    return graph


def _add_ends(
    model: Any, card: ModelCard, network: EncoderDecoder, size: tuple[int, int], fixed: bool
) -> None:
    """Put `image` in front, of any size unless `fixed`, and `mask` behind; and add the card."""
    from onnx import helper, parser

    bands, threshold = card.input.band_count, network.decode_head.threshold
    before, after = "sized = Identity(image)", "full = Identity(logits)"
    if not fixed:
        corners = "align_corners" if network.align_corners else "half_pixel"
        before = f"""own_size = Constant<value_ints = [{size[0]}, {size[1]}]>()
            sized = Resize<mode = "linear", axes = [1, 2]>(image, , , own_size)"""
        after = f"""image_size = Shape<start = 1, end = 3>(image)
            full = Resize<mode = "linear", axes = [2, 3],
                coordinate_transformation_mode = "{corners}">(logits, , , image_size)"""
    choice = "winners = ArgMax<axis = 1, keepdims = 0>(full)"
    if network.out_channels == 1:
        choice = f"""limit = Constant<value_float = {logit_limit(threshold):.9f}>()
            above = Greater(full, limit) second = Constant<value_ints = [1]>()
            winners = Squeeze(above, second)"""
    sides = f"{size[0]}, {size[1]}" if fixed else "height, width"
    batch = model.graph.input[0].type.tensor_type.shape.dim[0].dim_param or 1
    signature = f"ends (float[{batch}, {sides}, {bands}] image) => (uint8[{batch}, {sides}] mask)"
    front = parser.parse_graph(f"{signature} {{ {before} }}")
    back = parser.parse_graph(f"{signature} {{ {after} {choice} mask = Cast<to = 2>(winners) }}")
    graph = model.graph
    for node in reversed(front.node):
        graph.node.insert(0, node)
    graph.node.extend(back.node)
    graph.value_info.append(graph.input[0])
    graph.input[0].CopyFrom(front.input[0])
    graph.output.insert(0, back.output[0])
    metadata = {
        "classes": card.classes,
        "palette": card.palette,
        "band_names": card.input.band_names,
        CARD_KEY: card.as_meta(),
        HEAD_KEY: {"threshold": threshold, "align_corners": network.align_corners},
    }
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})


@torch.inference_mode()
def _compare(path: Path, reference: Predictor, images: list[np.ndarray], source: Path) -> float:
    """Check the export against PyTorch on images that the trace has not seen."""
    session, backend = OnnxBackend(path, "cpu", "float32").session, reference.backend
    masks, logits = session.run(["mask", "logits"], {"image": np.stack(images)})
    expected = backend(backend.prepare(images))[..., : masks.shape[1], : masks.shape[2]]
    chosen = [choose_classes(each, backend.threshold).numpy() for each in expected]
    error = float(np.abs(logits - expected.numpy()).max() / expected.abs().max().clamp(min=1e-6))
    return checked_agreement(float(np.mean(masks == chosen)), error, source)


def checked_agreement(agreement: float, error: float, source: Path) -> float:
    if not (agreement >= _LEAST_AGREEMENT and error <= _LARGEST_ERROR):
        raise InputError(
            f"The export of {source} is wrong, and was not kept: it agrees with PyTorch on "
            f"{agreement:.2%} of the pixels, and its outputs are off by up to {error:.2%}."
        )
    return agreement
