import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from mmseg_mamba import InputError, Predictor, export
from mmseg_mamba.inference.export import _without_quadratic_rewrite
from mmseg_mamba.inference.tile_plan import plan_tiles
from mmseg_mamba.model_file import write_model
from mmseg_mamba.ops.scan import onnx_scan
from mmseg_mamba.testing.benchmark import Settings, measure

from ..helpers import refusal, run, save, scene, visible_files
from ..prediction.test_video import make_video
from ..scenes import PONDS, photo_of, read_map, save_scene, water_of
from .test_fast_path import OURS, random_model

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.skipif(torch.__version__ < "2.8", reason="exporting needs torch 2.8")


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    assert run("export", trained.model, "--out", path) == 0
    return path


@pytest.fixture(scope="module")
def exported_tiled(trained_on_crops, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiled") / "model.onnx"
    export(trained_on_crops.model, out=path)
    return path


@pytest.mark.parametrize("name", OURS)
def test_every_network_exports_in_standard_operators(name, tmp_path):
    write_model(tmp_path / "model.pth", *random_model(name, (50, 67)))
    assert run("export", tmp_path / "model.pth", "--out", tmp_path / "model.onnx") == 0
    model = onnx.load(tmp_path / "model.onnx")
    assert {node.domain for node in model.graph.node} == {""} and not model.functions
    assert b"site-packages" not in model.SerializeToString()
    image = scene(3, (250, 333))[0]
    masks = [Predictor(tmp_path / f"model.{kind}", "cpu")(image) for kind in ("onnx", "pth")]
    assert (masks[0] == masks[1]).mean() >= 0.999
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"


def test_no_rewrite_searches_the_whole_graph_from_each_node():
    from onnxscript import rewriter

    with _without_quadratic_rewrite():
        patterns = [rule._target_pattern for rule in rewriter._DEFAULT_REWRITE_RULES]
    assert patterns and all(pattern.has_single_output_node for pattern in patterns)


def test_the_graph_takes_raw_pictures_of_any_size_and_names_its_classes(exported, trained):
    session = onnxruntime.InferenceSession(exported)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["land", "water"]
    for size in (40, 48), (500, 666):
        image = scene(1, size)[0]
        (mask,) = session.run(["mask"], {"image": image[None].astype(np.float32)})
        assert (mask[0] == Predictor(trained.model, precision="float32")(image)).mean() >= 0.999


def test_a_tiled_models_graph_takes_batches_of_tiles_but_no_whole_frame(
    trained_on_crops, exported_tiled
):
    session = onnxruntime.InferenceSession(exported_tiled)
    tiles = np.stack([scene(seed, (32, 32))[0] for seed in range(4)])
    (masks,) = session.run(["mask"], {"image": tiles.astype(np.float32)})
    assert (masks == Predictor(trained_on_crops.model, precision="float32")(tiles)).mean() >= 0.999
    with pytest.raises(Exception, match="invalid dimensions"):
        session.run(["mask"], {"image": np.zeros((1, 64, 96, 3), np.float32)})


def test_a_fixed_shape_graph_does_not_grow_with_the_sequence(trained, tmp_path):
    def graph(*size):
        assert run("export", trained.model, "--out", tmp_path / "m.onnx", "--size", *size) == 0
        return onnx.load(tmp_path / "m.onnx").graph

    # At smaller sizes the exporter folds a few index tables into constants.
    small, big = graph(512, 640), graph(1024, 1280)
    assert len(big.node) == len(small.node)
    sides = big.input[0].type.tensor_type.shape.dim
    assert [side.dim_value for side in sides] == [1, 1024, 1280, 3]


def test_predict_tiles_photos_and_scenes_with_it(trained_on_crops, exported_tiled, tmp_path):
    model, pixels = exported_tiled, photo_of(water_of(PONDS))[:70, :90]
    plain = Predictor(trained_on_crops.model, precision="float32")
    assert np.array_equal(Predictor(model)(pixels[:20, :9]), plain(pixels[:20, :9]))
    pixels[:9] = 0
    inputs = save_scene(tmp_path / "a.tif", pixels, nodata=0), save(tmp_path / "b.png", pixels)
    assert run("predict", model, *inputs, "--out", tmp_path / "out") == 0
    assert (read_map(tmp_path / "out/a.tif") == plain(inputs[0])).mean() >= 0.999


def test_a_wrong_export_fails_and_leaves_no_file(trained, tmp_path, monkeypatch, capsys):
    *interface, nodes = onnx_scan._BODIES["Read"]
    wrong = nodes.replace("y = MatMul(C, h_out)", "z = MatMul(C, h_out) y = Exp(z)")
    monkeypatch.setitem(onnx_scan._BODIES, "Read", (*interface, wrong))
    assert "is wrong" in refusal(capsys, "export", trained.model, "--out", tmp_path / "a.onnx")
    assert not visible_files(tmp_path)


def test_mistakes(per_pixel, trained, tmp_path, capsys):
    (tmp_path / "mine.onnx").write_text("not ours")
    assert "not a neural network" in refusal(
        capsys, "export", per_pixel, "--out", tmp_path / "a.onnx"
    )
    assert "would be lost" in refusal(
        capsys, "export", trained.model, "--out", tmp_path / "mine.onnx"
    )
    assert "can't be loaded" in refusal(
        capsys, "predict", tmp_path / "mine.onnx", tmp_path, "--out", "x"
    )


def test_the_camera_example_needs_none_of_torch_and_mmseg(exported, tmp_path):
    script = Path(__file__).parents[2] / "examples/camera.py"
    code = "import runpy, sys; sys.modules.update(torch=None, mmseg=None); sys.argv.pop(0); "
    code += "runpy.run_path(sys.argv[0], run_name='__main__')"
    words = [sys.executable, "-c", code, script, exported, make_video(tmp_path / "a.avi", 3)]
    lines = subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [json.loads(line)["water"] for line in lines] == pytest.approx([1 / 12] * 3, abs=0.03)


def test_benchmark_puts_configs_and_models_in_one_table(exported, trained, capsys):
    assert (
        run("benchmark", trained.config, exported, "--size", 32, 40, "--seconds", 0.05, "--json")
        == 0
    )
    config, model = json.loads(capsys.readouterr().out)
    assert config["params"] < config["macs"] and config["train_images_per_s"] > 0
    assert model["params"] is model["train_images_per_s"] is None
    for row in config, model:
        assert 0 < row["latency_ms"] <= row["latency_p99_ms"] and row["peak_memory_mb"] > 0
        assert (row["size"], row["precision"]) == ([32, 40], "float32")
    assert run("benchmark", trained.model, "--seconds", 0.05) == 0
    assert "p99 ms" in capsys.readouterr().out


def test_a_fixed_shape_keeps_a_tiled_model_at_native_scale(trained_on_crops, tmp_path):
    model, pixels = tmp_path / "model.onnx", photo_of(water_of(PONDS))
    assert run("export", trained_on_crops.model, "--out", model, "--size", 96, 128) == 0
    assert Predictor(model).card.input.network_size(50, 70) == (50, 70)
    scene = save_scene(tmp_path / "a.tif", pixels)
    assert (Predictor(model)(scene) == Predictor(trained_on_crops.model)(scene)).mean() > 0.99


def test_a_scene_thinner_than_the_graph_is_filled_up(exported, tmp_path):
    water = water_of([(30, 0, 70, 20)], (20, 300))
    assert (
        Predictor(exported)(save_scene(tmp_path / "a.tif", photo_of(water))) == water
    ).mean() > 0.9


def test_an_export_for_deepness_takes_and_gives_what_the_plugin_does(trained_on_crops, tmp_path):
    import onnxruntime

    checkpoint = torch.load(trained_on_crops.model, weights_only=True)
    checkpoint["meta"]["input"]["pixel_size"] = 0.5
    torch.save(checkpoint, model := tmp_path / "model.pth")
    assert run("export", model, "--for", "deepness", "--out", tmp_path / "qgis.onnx") == 0
    session = onnxruntime.InferenceSession(tmp_path / "qgis.onnx")
    said = {
        key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()
    }
    (given,), side = session.get_inputs(), said["tile_size"]
    assert given.shape == [1, 3, side, side] and said == {
        "model_type": "Segmentor", "class_names": {"0": "land", "1": "water"}, "resolution": 50,
        "tile_size": side, "tiles_overlap": 25, "seg_thresh": 0.5,
    }  # fmt: skip
    tile = photo_of(water_of(PONDS, (side, side)))
    (chances,) = session.run(
        None, {given.name: (tile.astype("float32") / 255).transpose(2, 0, 1)[None]}
    )
    np.testing.assert_allclose(chances.sum(1), np.ones((1, side, side)), atol=1e-5)
    assert (chances[0].argmax(0) == Predictor(model, precision="float32")(tile)).mean() > 0.999
    with pytest.raises(InputError, match="8-bit"):
        export(
            Path(__file__).parents[1] / "stored/format_2/hymambanet.pth",
            out=tmp_path / "b.onnx",
            target="deepness",
        )


def test_benchmark_gives_an_export_one_whole_image(trained, tmp_path, monkeypatch):
    assert run("export", trained.model, "--out", tmp_path / "a.onnx", "--size", 96, 96) == 0
    counts, segment = set(), Predictor.segment

    def counting(predictor, image):
        counts.add(plan_tiles(predictor.card.input, image.pixels.shape[:2]).tile_count)
        return segment(predictor, image)

    monkeypatch.setattr(Predictor, "segment", counting)
    assert measure(str(tmp_path / "a.onnx"), Settings(seconds=0))["size"] == [96, 96]
    assert counts == {1}
