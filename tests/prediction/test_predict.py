import sys

import numpy as np
import pytest
import rasterio
import torch
from PIL import Image

import mmseg_mamba
from mmseg_mamba import Predictor
from mmseg_mamba.io import drawing, provenance

from ..helpers import refusal, run, save, save_raster, scene, snapshot, visible_files

IMAGE, WATER = scene(0)


def test_subfolders_are_mirrored_and_a_rerun_replaces_only_its_own(trained, tmp_path):
    for name in "2020/lake.v2.jpg", "2024/lake.v2.png":
        save(tmp_path / name, IMAGE)
    for _ in range(2):
        assert run("predict", trained.model, tmp_path, "--out", tmp_path / "out", "--overlay") == 0
    written = visible_files(tmp_path / "out")
    assert written == {f"{y}/lake.v2{end}.png" for y in (2020, 2024) for end in ("", "_overlay")}
    assert (np.array(Image.open(tmp_path / "out/2024/lake.v2.png")) == WATER).mean() > 0.95


def test_a_georeferenced_image_gives_a_geotiff_on_its_grid(trained, tmp_path):
    pixels = IMAGE.copy()
    pixels[:3] = 0
    grid = dict(crs="EPSG:32633", transform=rasterio.Affine(2, 0, 500000, 0, -2, 10000))
    path = save_raster(tmp_path / "a.tif", pixels, nodata=0, **grid)
    assert run("predict", trained.model, path, "--out", tmp_path / "out") == 0
    with rasterio.open(tmp_path / "out/a.tif") as result:
        assert (result.crs, result.transform, result.nodata) == (*grid.values(), 255)
        assert (result.read(1)[:3] == 255).all() and (result.read(1)[3:] <= 1).all()


def test_a_bad_image_does_not_stop_the_rest(trained, tmp_path, capsys):
    save(tmp_path / "in/b.png", IMAGE)
    (tmp_path / "in/a.png").write_text("not a picture")
    assert "a.png" in refusal(
        capsys, "predict", trained.model, tmp_path / "in", "--out", tmp_path / "o"
    )
    assert visible_files(tmp_path / "o") == {"b.png"}


def test_nothing_of_the_users_is_overwritten(trained, tmp_path, capsys):
    one, other = save(tmp_path / "one/a.png", IMAGE), save(tmp_path / "other/a.jpg", IMAGE)
    before = snapshot(tmp_path)
    for cause, words in {
        "holds the input": [one, "--out", one.parent],
        "would be lost": [other, "--out", one.parent],
        "would both be written": [one, other, "--out", tmp_path / "out"],
        "is a file": [one, "--out", other],
        "no file or folder": [tmp_path / "nowhere", "--out", tmp_path / "out"],
    }.items():
        assert cause in refusal(capsys, "predict", trained.model, *words)
    assert snapshot(tmp_path) == before


def test_a_corrected_result_and_another_inputs_result_are_kept(trained, tmp_path, capsys):
    old, new = save(tmp_path / "2020/a.png", IMAGE), save(tmp_path / "2024/a.png", IMAGE[::-1])
    words = ["predict", trained.model, "--out", tmp_path / "out"]
    assert run(*words, old) == 0
    assert "for another input" in refusal(capsys, *words, new)
    save(tmp_path / "out/a.png", WATER)
    assert "has been changed" in refusal(capsys, *words, old)


def test_bands_can_be_chosen(trained, tmp_path, capsys):
    path = save_raster(tmp_path / "a.tif", np.dstack([IMAGE[..., 0], IMAGE[..., ::-1]]))
    words = ["predict", trained.model, path, "--out", tmp_path / "out"]
    assert "--bands" in refusal(capsys, *words)
    assert run(*words, "--bands", 4, 3, 2) == 0
    assert (np.array(Image.open(tmp_path / "out/a.png")) == WATER).mean() > 0.95


def test_a_users_own_part_comes_in_by_import(trained, tmp_path, monkeypatch, capsys):
    checkpoint = torch.load(trained.model, weights_only=True)
    checkpoint["meta"]["network"]["neck"]["fusion"]["mixer"]["type"] = "OwnMixer"
    torch.save(checkpoint, tmp_path / "own.pth")
    (tmp_path / "own_parts.py").write_text(
        "from mmseg.registry import MODELS\n"
        "MODELS.register_module('OwnMixer', module=MODELS.get('MambaMixer'))\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    words = ["predict", "own.pth", save(tmp_path / "a.png", IMAGE), "--out", "out"]
    assert "OwnMixer" in refusal(capsys, *words)
    assert run(*words, "--import", "own_parts") == 0


def test_a_rerun_reads_a_result_once_and_again_only_to_replace_it(trained, tmp_path, monkeypatch):
    words = ["predict", trained.model, save(tmp_path / "a.png", IMAGE), "--out", tmp_path / "out"]
    assert run(*words, "--overlay") == 0
    read, digest = [], provenance.file_digest
    monkeypatch.setattr(
        provenance, "file_digest", lambda path: read.append(path.name) or digest(path)
    )
    assert run(*words) == 0 and read.count("a_overlay.png") == 1
    assert run(*words, "--min-size", 2) == 0 and read.count("a_overlay.png") == 1 + 2


def test_a_result_that_is_edited_during_a_rerun_is_kept(trained, tmp_path, monkeypatch, capsys):
    words = ["predict", trained.model, save(tmp_path / "a.png", IMAGE), "--out", tmp_path / "out"]
    assert run(*words) == 0
    result, segment = tmp_path / "out/a.png", Predictor.layers
    monkeypatch.setattr(Predictor, "layers", lambda *a: save(result, WATER) and segment(*a))
    assert "has been changed" in refusal(capsys, *words, "--min-size", 2)


def test_an_import_given_as_a_path_is_refused(capsys):
    words = ["predict", "model.pth", "a.png", "--out", "out", "--import", "./own_parts.py"]
    assert "--import takes a module's name" in refusal(capsys, *words)


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="there it is a valid glob")
def test_a_malformed_glob_is_named(trained, tmp_path, capsys):
    words = ["predict", trained.model, tmp_path / "**.png", "--out", tmp_path / "out"]
    assert "**.png is not a valid glob" in refusal(capsys, *words)


@pytest.mark.parametrize("cores", [1, 64])
def test_photos_are_reported_in_order_with_or_without_spare_cores(
    trained, tmp_path, monkeypatch, cores
):
    photos, save_png = sorted((trained.data / "images/train").iterdir()), drawing.save_png

    def save_all_but_one(path, *arguments):
        if photos[2].stem in path.name:
            raise OSError("the disk is full")
        save_png(path, *arguments)

    monkeypatch.setattr("os.cpu_count", lambda: cores)
    monkeypatch.setattr(drawing, "save_png", save_all_but_one)
    with pytest.raises(mmseg_mamba.IncompleteError) as raised:
        mmseg_mamba.predict(trained.model, photos, out=tmp_path, overlay=True)
    results, predictor = raised.value.result.results, Predictor(trained.model)
    assert [result.source for result in results] == photos
    assert "the disk is full" in results.pop(2).error
    for result in results:
        image = predictor.read(result.source)
        assert np.array_equal(result.read(), predictor.segment(image))
        tinted = drawing.overlay(image, result.read(), predictor.palette)
        assert np.array_equal(Image.open(result.files["overlay"]), tinted)
