import shutil

import numpy as np
import pytest

from mmseg_mamba.datasets import FolderDataset
from mmseg_mamba.datasets.check.survey import band_statistics, survey
from mmseg_mamba.datasets.folder import open_folder
from mmseg_mamba.utils.errors import InputError

from ..helpers import WATER_YAML, make_folder, save, save_raster, scene

LOADING = [dict(type="LoadBands"), dict(type="LoadLabels")]


def names(root, split, preset=None):
    return [sample.name for sample in open_folder(root, preset).samples(split)]


def test_clutter_and_other_spellings_change_nothing(tmp_path):
    root = make_folder(tmp_path, {"Train": 2, "valid": 1})
    (root / "images/Train/Train0.png").rename(root / "images/Train/Train0.PNG")
    for name in ".DS_Store", "Thumbs.db", "._a.png", "a.png.aux.xml", "a.pgw", ".cache/a.png":
        (root / "images/Train" / name).parent.mkdir(exist_ok=True)
        (root / "images/Train" / name).write_text("clutter")
    assert (names(root, "train"), names(root, "val")) == (["Train0", "Train1"], ["valid0"])


@pytest.mark.parametrize("outermost", [False, True])
def test_split_folders_as_other_tools_lay_them_out(tmp_path, outermost):
    root = make_folder(tmp_path, {"train2017": 2, "dev": 1, "extra": 3})
    for folder in list(root.glob("*/*/")) if outermost else []:
        (root / folder.name).mkdir(exist_ok=True)
        folder.rename(root / folder.name / folder.parent.name)
    for kind in ("images", "masks") if outermost else ():
        (root / kind).rmdir()
    assert [len(names(root, split)) for split in ("train", "val", "extra", "all")] == [2, 1, 3, 6]


def test_lists_as_people_write_them(tmp_path):
    root = make_folder(tmp_path, {"": 5})
    (root / "train.txt").write_bytes(b"\xef\xbb\xbf0\r\n 1 \r\n\r\n# note\r\nimages\\2.png\r\n")
    (root / "validation.txt").write_text("3\n9\n")
    assert names(root, "train") == ["0", "1", "2"]
    with pytest.raises(InputError, match=r"validation\.txt, line 2: there is no image '9'"):
        names(root, "val")


def test_masks_beside_their_images(tmp_path):
    for index in range(3):
        image, water = scene(index)
        save(tmp_path / f"{index}.jpg", image)
        save(tmp_path / f"{index}m.png", water)
    (tmp_path / "dataset.yaml").write_text("images: .\nmasks: .\nmask_suffix: m")
    assert sorted(names(tmp_path, "train") + names(tmp_path, "val")) == ["0", "1", "2"]


def test_all_problems_come_in_one_report(tmp_path):
    root = make_folder(tmp_path, {"train": 8, "val": 1})
    (root / "masks/train/train0.png").unlink()
    save(root / "masks/train/train1.png", np.zeros((5, 5), np.uint8))
    save(root / "masks/train/train2.png", np.full((40, 48), 7, np.uint8))
    (root / "images/train/train3.png").write_bytes(b"")
    shutil.copy(root / "images/train/train4.png", root / "images/val/val0.png")
    save(root / "images/train/train5.png", np.full((40, 48), 999, np.uint16))
    with pytest.raises(InputError) as caught:
        survey(open_folder(root), ["train", "val"])
    for part in (
        "6 problems",
        "train0.png has no mask",
        "train1.png is 5x5",
        "train2.png holds 7",
        "train3.png is not a",
        "val0.png (val) are the same picture",
        "train5.png is 16-bit",
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize("classes", ["a: 0, b: 1", "a: 0, b: 1, c: 2", "a: other, b: 1"])
def test_masks_of_0_and_255_are_never_one_class(tmp_path, classes):
    root = make_folder(tmp_path, yaml=f"classes: {{{classes}}}")
    with pytest.raises(InputError, match="no class claims 255"):
        survey(open_folder(root), ["val"])


def test_statistics_and_labels_leave_out_nodata(tmp_path):
    pixels = np.stack([scene(index, bands=6)[0] * np.int16(20) for index in range(3)])
    pixels[:, :10] = -32768
    for index, image in enumerate(pixels):
        save_raster(tmp_path / f"images/train/{index}.tif", image, nodata=-32768)
        save(tmp_path / f"masks/train/{index}.png", scene(index)[1])
    found = survey(open_folder(tmp_path), ["train"])
    statistics = band_statistics(found.readings["train"])
    assert statistics.mean == pytest.approx(pixels[:, 10:].mean((0, 1, 2)))
    assert statistics.std == pytest.approx(pixels[:, 10:].std((0, 1, 2)))
    assert (found.band_count, found.class_pixels("train").sum()) == (6, 3 * 30 * 48)
    loading = [dict(type="LoadBands", band_count=6), dict(type="LoadLabels")]
    assert (FolderDataset(str(tmp_path), pipeline=loading)[0]["gt_seg_map"][:10] == 255).all()


def test_a_grey_photo_among_colour_ones(tmp_path):
    root = make_folder(tmp_path)
    save(root / "images/train/train0.png", scene(0)[0][..., 0])
    assert survey(open_folder(root), ["train"]).band_count == 3


@pytest.mark.parametrize("cache_mb", [0, 1])
def test_a_sample_is_the_same_each_time(tmp_path, cache_mb):
    dataset = FolderDataset(str(make_folder(tmp_path)), pipeline=LOADING, cache_mb=cache_mb)
    dataset[0]["img"][:] = 0
    image, water = scene((0, 0, 0))
    assert np.array_equal(dataset[0]["img"][..., ::-1], image)
    assert np.array_equal(dataset[0]["gt_seg_map"], water)
    assert len(dataset._cache) == cache_mb


def test_joined_folders_need_the_same_classes(tmp_path):
    roots = [str(make_folder(tmp_path / name)) for name in "ab"]
    assert len(FolderDataset(roots)) == 12
    (tmp_path / "b/dataset.yaml").write_text(WATER_YAML.replace("water", "ice"))
    with pytest.raises(InputError, match="ice"):
        FolderDataset(roots)


@pytest.mark.parametrize(
    ("name", "train", "classes"),
    [("water_bodies", 920, 2), ("dubai", 36, 2), ("mastr1325", 950, 3), ("camvid", 367, 11)],
)
def test_real_folders(real_data, name, train, classes):
    folder = open_folder(real_data / name)
    assert len(folder.samples("train")) == train
    assert np.count_nonzero(survey(folder, ["val"]).class_pixels("val")) == classes
