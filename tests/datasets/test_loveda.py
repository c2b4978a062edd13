import numpy as np
import pytest

from mmseg_mamba.datasets import FolderDataset
from mmseg_mamba.datasets.folder import open_folder

from ..helpers import make_folder, save, scene
from .test_folder import LOADING, names


def make_loveda(root, converted=False, count=22):
    """Water lies in the top two quarters, except in images 0 and 1, which have none."""
    for index in range(count + 2):
        split = "Test" if index >= count else "Val" if index % 4 == 0 else "Train"
        area = root / split / ("Urban" if index % 2 else "Rural")
        images, masks = area / "images_png", area / "masks_png"
        if converted:
            images, masks = root / "img_dir" / split.lower(), root / "ann_dir" / split.lower()
        labels = np.tile(np.array([0, 1, 2, 3, 5, 6, 7, 1], np.uint8), (32, 4))
        labels[4:8, 12:20] = 4 if index > 1 else 1
        save(images / f"{index}.png", scene(index, (32, 32))[0])
        if split != "Test":
            save(masks / f"{index}.png", labels)
    return root


@pytest.mark.parametrize("preset", ["loveda", "loveda-water", "loveda-water-official"])
def test_both_layouts_give_the_same_splits(tmp_path, preset):
    downloaded, converted = make_loveda(tmp_path / "a"), make_loveda(tmp_path / "b", True)
    for split in "train", "val":
        assert names(downloaded, split, preset) == names(converted, split, preset) != []


def test_the_papers_split_is_by_image_and_keeps_only_tiles_with_water(tmp_path):
    root = make_loveda(tmp_path)
    tiles = [names(root, split, "loveda-water") for split in ("train", "val", "test")]
    sources = [{name.split("_")[0] for name in of_split} for of_split in tiles]
    assert [len(of_split) for of_split in sources] == [14, 3, 3]
    assert set().union(*sources) == {str(index) for index in range(2, 22)}
    assert {name[-1] for of_split in tiles for name in of_split} == {"0", "1"}

    sample = FolderDataset(str(root), preset="loveda-water", pipeline=LOADING)[1]
    image = scene(int(sample["sample"].name.split("_")[0]), (32, 32))[0]
    assert np.array_equal(sample["img"][..., ::-1], image[:16, 16:])
    assert sample["gt_seg_map"][4].tolist() == [1] * 4 + [0] * 4 + [255] + [0] * 7


def test_the_download_is_recognised_with_seven_classes_and_no_test_labels(tmp_path):
    folder = open_folder(make_loveda(tmp_path))
    assert folder.legend.claims == {0: 255} | {value: value - 1 for value in range(1, 8)}
    assert folder.has_labels("val") and not folder.has_labels("test")


def test_a_loveda_recipe_also_reads_a_plain_folder(tmp_path):
    assert len(names(make_folder(tmp_path), "train", "loveda-water")) == 6


def test_three_real_tiles_fill_three_splits(real_data):
    assert all(names(real_data / "loveda", s, "loveda-water") for s in ("train", "val", "test"))
