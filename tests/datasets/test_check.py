import json
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from mmseg_mamba.datasets.check.contact_sheet import choose_samples
from mmseg_mamba.datasets.check.survey import examine_for_training
from mmseg_mamba.datasets.folder import open_folder

from ..helpers import WATER_YAML, make_folder, refusal, run, save, save_raster, scene, snapshot
from .test_loveda import make_loveda

SHEET = Path("work_dirs/check_data.png")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data(tmp_path):
    return make_folder(tmp_path / "data")


def checked(capsys, *words):
    """The report, whose problems must decide the exit status."""
    capsys.readouterr()
    status = run("check", *words, "--json")
    report = json.loads(capsys.readouterr().out)
    assert status == bool(report["problems"])
    return report


def test_a_clean_folder_is_reported_and_left_as_it_is(data, capsys):
    before = snapshot(data)
    report = checked(capsys, data)
    assert report["class_pixels"] == {
        "train": {"land": 6 * 1440, "water": 6 * 480},
        "val": {"land": 3 * 1440, "water": 3 * 480},
    }
    assert report["images"] == {"train": 6, "val": 3} and report["bands"] == 3
    assert not (report["problems"] or report["warnings"] or report["proposed_yaml"])
    assert run("check", data) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "1 water 255 25.00% 25.00% 9" in shown and "No problems" in shown
    assert snapshot(data) == before


def test_the_sheet_tints_the_water_and_nothing_else(tmp_path, capsys):
    water = np.zeros((64, 128), bool)
    water[:, :32] = True
    save(tmp_path / "data/images/train/a.png", np.full((64, 128, 3), 100, np.uint8))
    save(tmp_path / "data/masks/train/a.png", water)
    (tmp_path / "data/dataset.yaml").write_text(WATER_YAML)
    sheet = np.array(Image.open(checked(capsys, "data")["sheet"]))
    grey, blue = ((sheet == colour).all(2) for colour in ([100, 100, 100], [50, 111, 178]))
    rows = blue.sum(1) == 64
    assert rows.sum() == 128 and grey[rows].sum() == 128 * (256 + 192)


def test_the_sheet_shows_every_split_and_the_rarest_class(tmp_path):
    counts, classes = {"train": 60, "val": 1}, WATER_YAML + "  boat: 9"
    root = make_folder(tmp_path, counts, classes, size=(8, 8))
    save(root / "masks/train/train37.png", np.eye(8, dtype=np.uint8) * 9)
    chosen = [sample.name for _, sample in choose_samples(examine_for_training(open_folder(root)))]
    assert len(set(chosen)) == 18 and {"train37", "val0"} <= set(chosen)


def test_rasters_with_nodata_and_a_presets_tiles_are_drawn(tmp_path, capsys):
    pixels, water = scene(0, bands=6)
    pixels = np.where(np.arange(40)[:, None, None] < 10, -9999, pixels * np.int16(20))
    save_raster(tmp_path / "data/images/train/a.tif", pixels.astype(np.int16), nodata=-9999)
    save(tmp_path / "data/masks/train/a.png", water)
    report = checked(capsys, "data")
    assert (report["bands"], report["ignored_pixels"]) == (6, {"train": 480}) and SHEET.exists()
    report = checked(capsys, make_loveda(tmp_path / "loveda"), "--preset", "loveda-water")
    assert report["class_pixels"]["val"]["water"] == 3 * 32 and report["sheet"]


def test_the_sheet_replaces_no_file_and_joins_no_data(data, tmp_path, capsys):
    own = save(tmp_path / "own.png", scene(0)[0])
    before = snapshot(tmp_path)
    assert "would be lost" in refusal(capsys, "check", data, "--sheet", own)
    assert "part of the data" in refusal(capsys, "check", data, "--sheet", data / "masks/a.png")
    assert ".png file" in refusal(capsys, "check", data, "--sheet", "a.jpg")
    assert snapshot(tmp_path) == before
    Path("work_dirs").write_text("a file")
    report = checked(capsys, data)
    assert report["sheet"] is None and "not drawn" in report["warnings"][0]


def test_no_fault_hides_another_and_none_is_cut_from_the_list(tmp_path, capsys):
    root = make_folder(tmp_path / "data", {"train": 25}, size=(8, 8))
    for index in range(25):
        save(root / f"masks/train/train{index}.png", np.full((8, 9 if index else 8), 7, np.uint8))
    (root / "images/train/train0.png").write_bytes(b"")
    report = checked(capsys, root)
    assert len(report["problems"]) == 50 and "7 (in 25)" in report["warnings"][0]
    assert run("check", root) == 1
    shown = capsys.readouterr()
    assert shown.out.count("Problem: ") == 50 and "50 problem(s)" in shown.err
    assert "mmseg-mamba check" in refusal(capsys, "train", "quick/hymambanet", "--data", root)


def test_ambiguous_masks_get_a_yaml_that_works_and_the_other_problems_too(tmp_path, capsys):
    root = make_folder(tmp_path / "data", yaml=None)
    for path in root.glob("masks/*/*"):
        save(path, np.where(np.array(Image.open(path))[..., None], [0, 0, 255], 9).astype(np.uint8))
    (root / "masks/train/train0.png").write_bytes(b"cut")
    report = checked(capsys, root)
    unclear, damaged = report["problems"]
    assert "unclear" in unclear and "train0.png" in damaged and SHEET.exists()
    proposal = report["proposed_yaml"]
    assert yaml.safe_load(proposal) == {"classes": {"class_0": "#090909", "class_1": "#0000FF"}}
    assert run("check", root) == 1 and f"\n{proposal}" in capsys.readouterr().out
    assert f"\n{proposal}" in refusal(capsys, "train", "quick/hymambanet", "--data", root)

    (root / "images/train/train0.png").unlink()
    (root / "dataset.yaml").write_text(proposal)
    mended = checked(capsys, root)
    assert not mended["problems"] and mended["class_pixels"] == report["class_pixels"]


def test_what_does_not_stop_training_is_a_warning(tmp_path, tiny_config, capsys):
    root = make_folder(tmp_path / "data", {"train": 6, "val": 1, "test": 1, "old": 1})
    shutil.rmtree(root / "masks/test")
    shutil.copy(root / "images/train/train0.png", root / "images/train/train1.png")
    shutil.copy(root / "images/val/val0.png", root / "images/test/test0.png")
    shutil.copy(root / "images/val/val0.png", root / "images/loose.png")
    (root / "images/old/old0.png").write_bytes(b"")
    (root / "images/train/train2.png").unlink()
    save(root / "masks/train/train3.png", np.full((40, 48), 9, np.uint8))
    save(root / "masks/val/val0.png", np.zeros((40, 48), np.uint8))
    (root / "dataset.yaml").write_text(WATER_YAML + "ignore: 9")
    report = checked(capsys, root)
    expected = (
        "'water' has no pixels in val", "train3.png", "train1.png = ", "old0.png is not a",
        "test0.png (test) are the same", "train2.png", "loose.png",
    )  # fmt: skip
    assert len(report["warnings"]) == len(expected) and not report["problems"]
    assert all(part in warning for part, warning in zip(expected, report["warnings"], strict=True))
    assert run("train", tiny_config, "--data", root) == 0
    assert "Warning: The class 'water' has no pixels in val" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("classes: {a: [0, 255], b: 1}", "fewer than two"),
        ("clases: {a: 0}", "did you mean"),
        ("images: Images\nmasks: labels", "The folders here are images, masks"),
        ("mask_suffix: _gt", "has a mask of the same stem"),
    ],
)
def test_a_folder_that_cannot_train_fails_with_the_same_keys(data, capsys, text, cause):
    keys = checked(capsys, data).keys()
    (data / "dataset.yaml").write_text(text)
    report = checked(capsys, data)
    assert cause in report["problems"][0] and report.keys() == keys


def test_likely_mistakes_come_with_their_remedy(data, tmp_path, capsys):
    (data / "dataset.yaml").write_text("classes: {a: other, b: 255, c: [226, 169, 41]}")
    assert "would be '#E2A929'" in checked(capsys, data)["warnings"][1]
    for path in list(data.glob("masks/*/*")):
        path.rename(path.with_stem(f"{path.stem}_gt"))
    assert not checked(capsys, data)["problems"]
    save_raster(tmp_path / "scenes/a.tif", scene(0)[0])
    assert "mmseg-mamba tile" in refusal(capsys, "check", "scenes")
    assert "nowhere is missing" in refusal(capsys, "check", "nowhere")


def test_names_stay_text(data, capsys):
    names = ["[bold]a[/] :smile:", "\x1b[2J湖"]
    (data / "dataset.yaml").write_text(yaml.safe_dump({"classes": {names[0]: 0, names[1]: 255}}))
    save(data / "images/train/[red]\x1b[2J\n.png", scene(9)[0])
    assert set(checked(capsys, data)["class_pixels"]["val"]) == set(names)
    assert run("check", data) == 1
    shown = capsys.readouterr().out
    assert all(text in shown for text in (names[0], r"\x1b[2J湖", r"[red]\x1b[2J\n.png has no"))
    assert "\x1b" not in shown + refusal(capsys, "train", "quick/hymambanet", "--data", data)


@pytest.mark.parametrize("side", [11_200, 60_000])  # under and over Pillow's own limit
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_plain_image_is_refused_by_its_header_alone(data, trained, capsys, side):
    path = data / "images/train/train0.png"
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    for message in (
        *checked(capsys, data)["problems"],
        refusal(capsys, "train", "quick/hymambanet", "--data", data),
        refusal(capsys, "predict", trained.model, path, "--out", "out"),
    ):
        assert "train0.png has more than 125 megapixels" in message and "GeoTIFF" in message


def test_real_colour_masks_without_their_yaml(real_data, tmp_path, capsys):
    for kind in "images", "masks":
        (tmp_path / "data" / kind).mkdir(parents=True)
        for path in sorted(real_data.glob(f"dubai/{kind}/*/*_001.*")):
            shutil.copyfile(path, tmp_path / "data" / kind / path.name)
    report = checked(capsys, "data")
    assert len(report["problems"]) == 1 and ["#E2A929"] in report["classes"].values()
