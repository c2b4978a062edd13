"""One bad file never ends a batch, and no rerun loses a result or takes it for an input."""

import csv
import os
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mmseg_mamba
from mmseg_mamba import InputError, Predictor
from mmseg_mamba.datasets.spec import read_spec
from mmseg_mamba.io.images import read_image
from mmseg_mamba.io.masks import read_mask
from mmseg_mamba.prediction import map_files

from ..helpers import run, save, scene, snapshot, visible_files
from ..scenes import PONDS, photo_of, save_polygons, save_scene, water_of
from .test_video import make_video

IMAGE, PHOTO = scene(0)[0], photo_of(water_of(PONDS))


@pytest.mark.skipif(sys.platform != "linux", reason="needs any bytes in a name")
def test_odd_files_do_not_end_a_batch(trained, tmp_path, capsys):
    folder = tmp_path / "in"
    save(folder / "a_profile.png", IMAGE, icc_profile=bytes(3 * 2**20))
    save(folder / "b_exif.png", IMAGE, exif=b"Exif\0\0II*\0\x08")
    save(folder / "c_wide.bmp", np.zeros((1, 2**20 + 1), np.uint8))
    save(folder / os.fsdecode(b"d_caf\xe9.png"), IMAGE)
    save_scene(folder / "e.tif", IMAGE).rename(folder / os.fsdecode(b"e_caf\xe9.tif"))
    (folder / "f_loop.png").symlink_to(folder / "f_loop.png")
    (folder / "g_loop").symlink_to(folder / "g_loop")
    save(folder / "z.png", IMAGE)
    assert run("predict", trained.model, folder, "--out", tmp_path / "out") == 1
    written, errors = visible_files(tmp_path / "out"), capsys.readouterr().err
    assert {"z.png", os.fsdecode(b"d_caf\xe9.png")} <= written
    for stem in "a_profile", "b_exif", "c_wide", "e_caf", "f_loop":
        assert stem in errors or any(name.startswith(stem) for name in written)


@pytest.mark.parametrize("fill", [b"\0", b"\x55\x13", b"\xff\x13"])
def test_a_jpeg_damaged_in_the_middle_is_refused_but_a_padded_one_is_read(tmp_path, fill):
    path = save(tmp_path / "a.jpg", PHOTO, quality=90)
    content, pixels = path.read_bytes(), read_image(path).pixels
    path.write_bytes(content[:-2] + bytes(100) + content[-2:])
    assert np.array_equal(read_image(path).pixels, pixels)
    middle = len(content) // 2
    path.write_bytes(content[:middle] + (fill * 2048)[:2048] + content[middle + 2048 :])
    for read in read_image, read_mask:
        with pytest.raises(InputError, match=r"a\.jpg is cut off or damaged"):
            read(path)


def test_a_model_with_zeroed_bytes_is_refused(trained, tmp_path):
    with zipfile.ZipFile(trained.model) as archive:
        tensors = (entry for entry in archive.infolist() if "/data/" in entry.filename)
        start = max(tensors, key=lambda entry: entry.file_size).header_offset + 400
    content = trained.model.read_bytes()
    (tmp_path / "a.pth").write_bytes(content[:start] + bytes(64) + content[start + 64 :])
    with pytest.raises(InputError, match=r"a\.pth is damaged"):
        Predictor(tmp_path / "a.pth")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ignore: " + "[" * 5000, "nested too deeply"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12)),
            "more than 100000 values",
        ),
    ],
    ids=["deep", "aliases"],
)
def test_a_yaml_that_would_explode_is_refused(tmp_path, text, cause):
    (tmp_path / "dataset.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_spec(tmp_path)


@pytest.mark.parametrize(
    ("names", "traced"),
    [
        (["obstacle", "water"], ["obstacle", "water"]),
        (["river", "land"], ["river", None]),
        (["flood", "Background"], ["flood", None]),
        (["non-water", "water"], [None, "water"]),
        (["land", "water", "sky"], ["land", "water", "sky"]),
    ],
)
def test_polygons_leave_out_only_the_background(names, traced):
    assert map_files.traced_classes(names) == traced


def test_earlier_results_among_the_inputs_are_passed_over(per_pixel, tmp_path):
    folder, labels = tmp_path / "in", save_polygons(tmp_path / "ponds.gpkg", PONDS)
    path = save_scene(folder / "a.tif", PHOTO)
    counts = []
    for name in "first", "second":
        done = mmseg_mamba.predict(per_pixel, folder, out=folder / f"{name}_maps", overlay=True)
        assert [result.source for result in done.results] == [path]
        options = dict(labels=labels, size=32, fully_labelled=True)
        counts.append(mmseg_mamba.tile(folder, out=folder / f"{name}_tiles", **options))
    assert counts[0] == counts[1]
    assert mmseg_mamba.predict(
        per_pixel, folder / "first_tiles/images/val", out=tmp_path / "o"
    ).results


def test_a_videos_results_last_until_new_ones_are_whole(per_pixel, tmp_path, monkeypatch):
    words = ["predict", per_pixel, make_video(tmp_path / "a.avi", 6), "--out", tmp_path / "out"]
    assert run(*words, "--overlay") == 0
    before, calls, segment = snapshot(tmp_path / "out"), iter(range(9)), Predictor.layers

    def interrupted(*arguments):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return segment(*arguments)

    monkeypatch.setattr(Predictor, "layers", interrupted)
    assert run(*words, "--min-size", 2000) == 130 and snapshot(tmp_path / "out") == before


def water_pixels(out):
    with (out / "areas.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["class"] == "water"]
    return {row["scene"]: int(row["pixels"]) for row in rows if row["scene"] != "total"}


def test_an_interrupted_rerun_leaves_the_table_true(per_pixel, tmp_path):
    def interrupt(result):
        raise KeyboardInterrupt

    scenes = [save_scene(tmp_path / f"{name}.tif", PHOTO) for name in "ab"]
    mmseg_mamba.predict(per_pixel, scenes, out=tmp_path / "out")
    with pytest.raises(KeyboardInterrupt):
        mmseg_mamba.predict(
            per_pixel, scenes, out=tmp_path / "out", min_size=999, on_result=interrupt
        )
    assert water_pixels(tmp_path / "out") == {"a.tif": 0, "b.tif": water_of(PONDS).sum()}


def test_commands_can_share_an_output_folder(per_pixel, tmp_path):
    scenes = [save_scene(tmp_path / f"{index}.tif", PHOTO[:60, :60]) for index in range(6)]
    with ThreadPoolExecutor(3) as pool:
        batches = scenes[:4], scenes[2:], scenes[::2]
        list(
            pool.map(
                lambda some: mmseg_mamba.predict(per_pixel, some, out=tmp_path / "out"), batches
            )
        )
    assert len(water_pixels(tmp_path / "out")) == 6
