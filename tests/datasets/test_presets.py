import pytest

from mmseg_mamba.datasets import FolderDataset
from mmseg_mamba.datasets.folder import open_folder

from .downloads import make_lars, make_mastr, make_railsem, make_usvinland
from .test_folder import LOADING, names


def first_row(root, preset=None, split="train"):
    return FolderDataset(str(root), split, preset, pipeline=LOADING)[0]["gt_seg_map"][:, 0].tolist()


@pytest.mark.parametrize("together", [False, True])
def test_mastr_is_split_exactly_80_20_with_4_ignored(tmp_path, together):
    root = make_mastr(tmp_path, 20, together)
    assert (len(names(root, "train")), len(names(root, "val"))) == (16, 4)
    assert first_row(root)[:4] == [0, 1, 2, 255]


@pytest.mark.parametrize("merged", [False, True])
def test_lars_follows_its_lists_and_has_no_test_labels(tmp_path, merged):
    folder = open_folder(make_lars(tmp_path, merged))
    assert [s.panoptic.stem for s in folder.samples("val")] == [
        "yt_val_01_00000",
        "yt_val_01_00001",
    ]
    assert not folder.has_labels("test") and len(folder.samples("test", labelled=False)) == 2


@pytest.mark.parametrize("inside", ["", "Water Segmentation"])
def test_usvinland_joins_both_frame_sizes(tmp_path, inside):
    root = make_usvinland(tmp_path) / inside
    assert [sample.group for sample in open_folder(root).samples("test")] == ["1280_640", "640_320"]
    assert first_row(root)[:2] == [0, 1]


def test_railsem_in_19_classes_and_in_4(tmp_path):
    root = make_railsem(tmp_path, 20)
    assert [len(names(root, split)) for split in ("train", "val", "test")] == [14, 3, 3]
    assert first_row(root)[:20] == [*range(19), 255]
    mapped = {3: 3, 11: 1, 12: 3, 13: 2, 14: 2, 15: 3, 17: 3, 18: 3, 19: 255}
    assert first_row(root, "railsem19-hybridseg")[:20] == [mapped.get(i, 0) for i in range(20)]


def test_a_users_lists_win_over_the_papers_shares(tmp_path):
    root = make_railsem(tmp_path)
    (root / "train.txt").write_text("rs00003\nrs00001\n")
    assert names(root, "train") == ["rs00001", "rs00003"]
