import contextlib
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from mmseg_mamba import Predictor
from mmseg_mamba.compat import usable_device
from mmseg_mamba.config.load import load_config
from mmseg_mamba.inference.backends import torch as torch_backend
from mmseg_mamba.inference.optimize import cuda_graph, fused_conv
from mmseg_mamba.model_file import build_network, read_checkpoint
from mmseg_mamba.models.layers import chunked_mixer, deformable_mamba
from mmseg_mamba.ops.cpu.upsample_argmax import upsample_argmax
from mmseg_mamba.testing import benchmark
from mmseg_mamba.training import precision_check

from ..helpers import scene

OURS = ["hymambanet", "ldmnet", "hybridseg", "mobilenetv2", "auto/small"]


def random_model(name, size=(64, 96)):
    """A card and weights with unusual norm statistics, for pictures resized to `size`."""
    options = {"model.data_preprocessor.mean": [120, 110, 100], "model.data_preprocessor.std": [60]}
    config = load_config(
        name if "/" in name else f"quick/{name}", options | {"model.test_cfg.mode": "whole"}
    )
    card, weights = benchmark.untrained(config)
    for key, value in weights.items():
        if value.is_floating_point() and ("running" in key or not value.any()):
            value += torch.rand_like(value) * (0.3 if value.ndim == 1 else 0.02)
        if key.endswith(".gamma"):  # ConvNeXt's blocks start switched off
            value += 0.3
    rule = replace(card.input, resize=list(size))
    return replace(card, input=rule, palette=[[0, 0, 0]] * len(card.classes)), weights


@pytest.mark.parametrize("name", [*OURS, "ddrnet", "pidnet", "segformer"])
def test_the_frozen_network_computes_what_the_plain_one_does(name, monkeypatch):
    for module in chunked_mixer, deformable_mamba:
        monkeypatch.setattr(module, "CHUNK_ELEMENTS", 2000)
    card, weights = random_model(name)
    plain, fast = (
        build_network(card.network, name),
        Predictor.from_card(card, weights, name, "cpu").backend,
    )
    plain.load_state_dict(weights)
    odd = [(2, 3, 37, 51)] * (name in OURS)
    torch.manual_seed(0)  # the inputs must not depend on how many numbers loading draws
    for shape in (1, 3, 64, 96), (1, 3, 96, 32), *odd, (1, 3, 64, 96):
        inputs = torch.randn(shape)
        with torch.no_grad():
            expected = plain.encode_decode(inputs, [{"img_shape": inputs.shape[2:]}])
            assert_close(fast(inputs), expected, rtol=0, atol=1e-4 * expected.abs().max().item())
    assert fast.network is not fast.plain
    if name in OURS:
        assert not any(isinstance(part, torch.nn.BatchNorm2d) for part in fast.network.modules())


def test_a_cascade_of_heads_predicts_with_its_last():
    card, _ = random_model("mobilenetv2")
    head = dict(in_channels=32, in_index=2, channels=8, num_classes=2)
    heads = [dict(type="FCNHead", **head), dict(type="OCRHead", ocr_channels=4, **head)]
    cascade = dict(type="CascadeEncoderDecoder", num_stages=2, decode_head=heads)
    card = replace(card, network=card.network | cascade)
    plain, inputs = build_network(card.network, ""), torch.randn(1, 3, 64, 96)
    fast = Predictor.from_card(card, plain.state_dict(), "", "cpu").backend
    with torch.no_grad():
        assert_close(fast(inputs), plain.encode_decode(inputs, [{"img_shape": inputs.shape[2:]}]))


@pytest.mark.parametrize("cudnn", ["right", "wrong", "unable"])
def test_cudnns_fused_kernels_are_used_only_once_they_have_agreed(cudnn, monkeypatch):
    """With stand-ins for those kernels, so this tests the calls and the check."""
    calls = []

    def add_relu(x, weight, addend, alpha, bias, *geometry):
        calls.append(1)
        if cudnn == "unable":
            raise RuntimeError("no engine")
        return (torch.conv2d(x, weight, bias, *geometry) + alpha * addend).relu() + (
            cudnn == "wrong"
        )

    monkeypatch.setattr(torch, "cudnn_convolution_add_relu", add_relu)
    monkeypatch.setattr(torch, "cudnn_convolution_relu", lambda x, w, *a: add_relu(x, w, 0, 1, *a))
    conv, x = torch.nn.Conv2d(8, 8, 3, 1, 2, 2).requires_grad_(False), torch.randn(1, 8, 5, 6)
    first, last = (fused_conv._CudnnConvolution(conv, torch.float32) for _ in range(2))
    assert first.take(torch.nn.ReLU())
    for _ in range(3):
        assert_close(last.plus(first(x), x, relu=True), (conv(conv(x).relu()) + x).relu())
    assert len(calls) == (6 if cudnn == "right" else 2)


@pytest.mark.parametrize("classes", [1, 2, 7])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (5, 9), (13, 7), (200, 311)])
def test_the_mask_is_that_of_enlarged_logits(classes, align_corners, size):
    logits = torch.randn(classes, 13, 17)
    full = F.interpolate(logits[None], size, mode="bilinear", align_corners=align_corners)[0]
    expected = full[0] > 0.3 if classes == 1 else full.argmax(0)
    assert (upsample_argmax(logits, size, align_corners, 0.3) != expected.numpy()).mean() < 1e-4


@pytest.mark.parametrize("verdict", [{}, {"bfloat16": False}, {"bfloat16": True}])
def test_half_precision_needs_both_the_hardware_and_trainings_verdict(
    trained, monkeypatch, verdict
):
    card, weights = read_checkpoint(trained.model)
    card.training["half_precision"] = verdict
    for native in [], ["bfloat16"]:
        monkeypatch.setattr(
            torch_backend, "native_half_types", lambda device, native=native: native
        )
        expected = "bfloat16" if native and verdict.get("bfloat16") else "float32"
        assert Predictor.from_card(card, weights, "", "cpu").backend.precision == expected


@pytest.mark.parametrize(
    ("flipped", "water", "safe"), [(0, 99, True), (2, 5000, True), (9, 5000, False), (2, 99, False)]
)
def test_the_verdict_guards_pixels_and_small_classes(trained, monkeypatch, flipped, water, safe):
    labels = (np.arange(10_000) < water).astype(np.uint8)

    def segment(predictor, picture):
        return labels ^ (np.arange(10_000) < flipped * (predictor.backend.precision != "float32"))

    monkeypatch.setattr(precision_check, "native_half_types", lambda device: ["bfloat16"])
    monkeypatch.setattr(Predictor, "segment", segment)
    model = read_checkpoint(trained.model)
    facts = precision_check.check_half_precision(*model, lambda: [(None, labels)] * 16)
    assert facts["half_precision"] == {"bfloat16": safe}


@pytest.mark.parametrize(
    ("images", "classes", "safe"), [(16, 2, True), (15, 2, False), (16, 1, False)]
)
def test_the_verdict_needs_enough_images_and_every_class(
    trained, monkeypatch, images, classes, safe
):
    labels = np.arange(100, dtype=np.uint8) % classes
    monkeypatch.setattr(precision_check, "native_half_types", lambda device: ["bfloat16"])
    monkeypatch.setattr(Predictor, "segment", lambda *arguments: labels)
    model = read_checkpoint(trained.model)
    facts = precision_check.check_half_precision(*model, lambda: [(None, labels)] * images)
    assert facts["half_precision"] == {"bfloat16": safe}


def test_as_few_layers_stay_in_float32_as_keep_the_masks(trained, monkeypatch):
    def segment(predictor, picture):
        first = predictor.backend.network.backbone.stem.conv.forward
        return np.full(9, first.weight.dtype == torch.float32, np.uint8)

    if fused_conv.fused_convolution_type(usable_device(None), torch.bfloat16) is None:
        pytest.skip("convolutions are not fused on this device")
    monkeypatch.setattr(precision_check, "native_half_types", lambda device: ["bfloat16"])
    monkeypatch.setattr(Predictor, "segment", segment)
    model = read_checkpoint(trained.model)
    assert precision_check.check_half_precision(
        *model, lambda: [(None, np.arange(9, dtype=np.uint8) % 2)] * 16
    ) == {
        "half_precision": {"bfloat16": True},
        "float32_layers": {"bfloat16": 3},
    }


def test_training_records_its_verdict(trained):
    verdict = read_checkpoint(trained.model)[0].training["half_precision"]
    assert list(verdict) == torch_backend.native_half_types(Predictor(trained.model).backend.device)
    image, water = scene(0)
    assert (Predictor(trained.model, precision="bfloat16")(image) == water).mean() > 0.95


@pytest.mark.parametrize("faithful", [True, False])
def test_a_graph_is_replayed_only_if_it_gives_the_same(monkeypatch, faithful):
    """With a stand-in for CUDA's recorder, so this tests the bookkeeping alone."""
    calls = []

    def double(x):
        calls.append((x, 2 * x))
        return calls[-1][1]

    class Graph:
        def replay(self):
            if faithful:
                self.call[1].copy_(2 * self.call[0])

    @contextlib.contextmanager
    def record(graph):
        yield
        graph.call = calls[-1]

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(cuda_graph, "_capturing", record)
    replayed, inputs = cuda_graph.CudaGraphRunner(double), [*torch.rand(6, 4)]
    inputs += [torch.rand(size) for size in (5, 4, 5, 4, 5, 4)]  # never three of 5 in a row
    with contextlib.nullcontext() if faithful else pytest.warns(UserWarning, match="without CUDA"):
        outputs = [replayed(x) for x in inputs]
    assert all(torch.equal(out, 2 * x) for out, x in zip(outputs, inputs, strict=True))
    assert len(calls) == (7 if faithful else 13)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", OURS)
def test_cuda_graphs_give_the_cpus_logits(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model = random_model(name)
    on_cpu, on_gpu, in_half = (
        Predictor.from_card(*model, name, *way).backend
        for way in (["cpu"], ["cuda"], ["cuda", "float16"])
    )
    for seed in range(6):
        with torch.inference_mode():
            expected, *got = (
                each(each.prepare([scene(seed, (64, 96))[0]])).cpu()
                for each in (on_cpu, on_gpu, in_half)
            )
        for logits, tolerance in zip(got, (1e-4, 2e-2), strict=True):
            assert_close(logits, expected, rtol=0, atol=tolerance * expected.abs().max().item())
    assert on_gpu.run.recording is not None and in_half.run.recording is not None
