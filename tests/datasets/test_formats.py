import json
import re

import numpy as np
import pytest

import mmseg_mamba
from mmseg_mamba import InputError, Predictor
from mmseg_mamba.datasets import FolderDataset
from mmseg_mamba.datasets.folder import open_folder

from ..helpers import refusal, run, save, snapshot
from . import exports
from .exports import CLASSES, SPLITS, folders, frame, labels, write

pytest.importorskip("pycocotools")

TOOLS = {
    exports.coco_of_cvat: "COCO", exports.coco_of_roboflow: "COCO", exports.labelme: "LabelMe",
    exports.yolo: "YOLO", exports.yolo_of_roboflow: "YOLO", exports.yolo_with_lists: "YOLO",
    exports.cvat_masks: "CVAT masks", exports.voc: "Pascal VOC",
    exports.roboflow_masks: "Roboflow masks",
}  # fmt: skip


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def loaded(root, split):
    """Each frame's labels by its number, as training reads them."""
    pipeline = [dict(type="LoadBands"), dict(type="LoadLabels")]
    dataset = FolderDataset(data_root=str(root), split=split, pipeline=pipeline, held_out="")
    return {
        int(re.findall(r"\d+", each["sample"].name)[0]): each["gt_seg_map"]
        for each in map(dataset.__getitem__, range(len(dataset)))
    }


def assert_reads_the_frames(root):
    for split, numbers in SPLITS.items():
        np.testing.assert_equal(loaded(root, split), {n: labels(n) for n in numbers})


def edit_json(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("make", TOOLS, ids=lambda make: make.__name__)
def test_each_tools_export_gives_the_same_labels_classes_and_splits(make, root, capsys):
    make(root)
    before = snapshot(root)
    assert run("check", root, "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["layout"], list(report["classes"])) == (TOOLS[make], CLASSES)
    assert not report["warnings"] and report["sheet"]
    assert_reads_the_frames(root)
    assert snapshot(root) == before


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("images/{s}/f{n}.png", "labels/{s}/f{n}.png"),
        ("{s}/Images/f{n}.png", "{s}/annotations/f{n}.png"),
        ("x_{s}/{n}.png", "y_{s}/{n}.png"),
        ("{s}/{n}.png", "{s}annot/{n}.png"),
        ("{s}_images/img_{n}.png", "{s}_masks/mask_{n}.png"),
        ("img_dir/{s}/f{n}.png", "ann_dir/{s}/f{n}.png"),
        ("{s}/S2Hand/Ghana_{n}_S2Hand.png", "{s}/LabelHand/Ghana_{n}_LabelHand.png"),
        ("{s}/{n}_sat.png", "{s}/{n}_mask.png"),
        ("Kvasir-SEG/{s}/images/f{n}.png", "Kvasir-SEG/{s}/masks/f{n}.png"),
        ("download/images/{s}/f{n}.png", "download/masks/{s}/f{n}_L.png"),
    ],
)
def test_plain_folders_as_people_name_them(images, masks, root):
    folders(images, masks)(root)
    assert_reads_the_frames(root)


def test_an_export_in_a_folder_of_its_own_is_found(root):
    for make in exports.cvat_masks, exports.yolo, exports.roboflow_masks:
        make(root / make.__name__ / "task 1")
        assert_reads_the_frames(root / make.__name__)


def test_several_ways_to_pair_get_a_proposal_that_works(root):
    folders("{s}/images/f{n}.png", "{s}/labels/f{n}.png")(root)
    folders("{s}/images/f{n}.png", "{s}/gt/f{n}.png")(root)
    with pytest.raises(InputError, match="several ways") as refused:
        open_folder(root)
    (root / "dataset.yaml").write_text(str(refused.value).partition("\n\n")[2])
    assert_reads_the_frames(root)


def test_stated_suffixes_choose_among_a_folders_files(root):
    folders("{s}/{n}_left.png", "{s}/{n}_a.png")(root)
    save(root / "train/0_right.png", frame(1))
    write(
        root / "dataset.yaml",
        'images: "{split}"\nmasks: "{split}"\nimage_suffix: _left\nmask_suffix: _a',
    )
    assert_reads_the_frames(root)


def test_cityscapes_has_its_19_classes_and_no_test_labels(root):
    for split, number in [*exports.FRAMES, ("test", 9)]:
        stem, ids = f"{split}/ulm/ulm_{number:06}_000019", np.uint8([7, 26, 0])[labels(number)]
        save(root / f"leftImg8bit/{stem}_leftImg8bit.png", frame(number))
        for kind in "labelIds", "instanceIds", "color":
            save(root / f"gtFine/{stem}_gtFine_{kind}.png", ids * (kind == "labelIds"))
    folder = open_folder(root)
    assert folder.legend.names[13] == "car" and not folder.has_labels("test")
    np.testing.assert_equal(loaded(root, "val")[5], np.uint8([0, 13, 255])[labels(5)])


def test_vocs_lists_are_obeyed_beside_our_own_folders(root):
    folders("images/f{n}.png", "masks/f{n}.png")(root)
    for split, numbers in SPLITS.items():
        write(root / f"ImageSets/Segmentation/{split}.txt", "".join(f"f{n}\n" for n in numbers))
    assert_reads_the_frames(root)


def test_what_is_in_no_split_is_trained_on(root):
    exports.cvat_masks(voc := root / "voc")
    (voc / "ImageSets/Segmentation/train.txt").rename(voc / "ImageSets/Segmentation/default.txt")
    exports.coco_of_cvat(coco := root / "coco")
    (coco / "annotations/instances_Train.json").rename(coco / "annotations/labels_mine.json")
    folders("{s}/images/f{n}.png", "{s}/labels/f{n}.png")(plain := root / "plain")
    (plain / "train").rename(plain / "night")
    for each in voc, coco, plain:
        assert_reads_the_frames(each)


def test_yolos_settings_say_which_images_are_in_each_split(root):
    exports.yolo(root)
    for kind in "images", "labels":
        (root / kind / "train").rename(root / kind / "monday")
        (root / kind / "val").rename(root / kind / "friday")
    (root / "dataset.yaml").unlink()
    write(root / "coco8-seg.yaml", "names: [person, bicycle]")
    write(
        root / "data.yaml", "train: ../images/monday\nval: [/a/images/friday]\nnames: [boat, water]"
    )
    assert_reads_the_frames(root)
    assert list(open_folder(root).legend.names) == CLASSES
    (root / "labels/friday/f5.txt").rename(root / "labels/friday/8ab3-f5.txt")
    with pytest.raises(InputError, match="8ab3-f5"):
        open_folder(root)


def test_two_yolo_exports_are_joined_by_their_classes_names(root):
    for name, classes in ("a", "[boat, water]"), ("b", "[water, boat]"):
        exports.yolo_of_roboflow(root / name)
        write(root / name / "data.yaml", f"names: {classes}")
    first, second = (s.shapes.items[0].label for s in open_folder(root).samples("val")[::2])
    assert (first, second) == (1, 2)


def test_a_proposal_keeps_each_tasks_images_with_its_own_masks(root):
    for task in "ab":
        folders(task + "/images/f{n}.png", task + "/labels/f{n}.png")(root)
    with pytest.raises(InputError, match='images: "b/images"\nmasks: "b/labels"'):
        open_folder(root)


def test_a_16_bit_mask_of_0_and_65535_is_black_and_white(root):
    for split, number in exports.FRAMES:
        save(root / f"images/{split}/{number}.png", frame(number))
        save(root / f"masks/{split}/{number}.png", (labels(number) == 2) * np.uint16(65535))
    assert list(open_folder(root).legend.names) == ["background", "foreground"]
    np.testing.assert_equal(loaded(root, "val")[5], labels(5) == 2)


def test_boxes_alone_get_a_message_and_a_few_hide_the_background(root, capsys):
    exports.coco_of_roboflow(root)

    def only_boxes(content):
        for annotation in content["annotations"]:
            annotation["segmentation"] = []

    edit_json(root / "valid/_annotations.coco.json", only_boxes)
    assert set(np.unique(loaded(root, "val")[5])) == {0, 255}
    edit_json(root / "train/_annotations.coco.json", only_boxes)
    assert "are boxes" in refusal(capsys, "check", root)
    exports.yolo(other := root.with_name("yolo"))
    for path in other.glob("labels/*/*.txt"):
        path.write_text("0 0.5 0.5 0.1 0.1")
    assert "are boxes" in refusal(capsys, "check", other)


def test_images_without_labels_are_background_or_left_out_as_their_tool_means_it(root):
    exports.yolo(root / "yolo")
    (root / "yolo/labels/val/f5.txt").unlink()
    assert not loaded(root / "yolo", "val")[5].any()
    assert "1 image(s) have no shape" in " ".join(open_folder(root / "yolo").notes())
    exports.labelme(root / "labelme")
    (root / "labelme/val/f6.json").unlink()
    assert list(loaded(root / "labelme", "val")) == [5]
    assert "f6.png" in mmseg_mamba.check(root / "labelme")["warnings"][0]


@pytest.mark.parametrize(
    ("make", "file", "text", "cause"),
    [
        (exports.yolo, "labels/val/f5.txt", "7 0 0 1 0 1 1", "line 1: there is no class 7"),
        (exports.yolo, "labels/val/f5.txt", "0 0 0 60 0 60 30", "not pixels"),
        (exports.yolo, "labels/val/f5.txt", "0 0,1 0,2 1 0 1", "pairs of numbers"),
        (exports.coco_of_roboflow, "valid/_annotations.coco.json", '{"images": [', "valid JSON"),
        (exports.labelme, "val/f6.json", '{"shapes": [], "imagePath": "f6.png"}', "imageHeight"),
        (exports.coco_of_roboflow, "valid/_annotations.coco.json", "", "valid JSON"),
        (exports.cvat_masks, "labelmap.txt", "", "fewer than two"),
        (exports.cvat_masks, "labelmap.txt", "boat:1,2::", "line 1: expected a name"),
        (exports.roboflow_masks, "train/_classes.csv", "filename, boat", "no pixel values"),
    ],
)  # fmt: skip
def test_a_fault_names_its_file(make, file, text, cause, root, capsys):
    make(root)
    (root / file).write_text(text)
    assert run("check", root, "--json") == 1
    problem = json.loads(capsys.readouterr().out)["problems"][0]
    assert cause in problem and file.rpartition("/")[2] in problem


def test_labels_drawn_on_another_size_are_refused(root):
    exports.coco_of_roboflow(root)
    save(root / "train/f1.png", frame(1)[:20])
    assert "f1.png is 64x20" in mmseg_mamba.check(root)["problems"][0]


def test_a_refusal_names_what_was_found(root, capsys):
    save(root / "holiday/a.png", frame(0))
    write(root / "holiday/a.xml", "")
    assert re.search(r"holiday.*1 \.png, 1 \.xml", refusal(capsys, "check", root), re.S)


def test_an_export_trains_and_tests_with_its_own_classes_and_colours(root, tiny_config, capsys):
    for make in exports.labelme, exports.cvat_masks:
        make(data := root / make.__name__)
        assert run("train", tiny_config, "--data", data, "--work-dir", make.__name__) == 0
        assert f"Layout: {TOOLS[make]}." in capsys.readouterr().out
        predictor = Predictor(f"{make.__name__}/model.pth")
        assert predictor.classes == CLASSES
    assert predictor.palette == exports.COLOURS.tolist()
    assert run("test", "cvat_masks/model.pth", "--data", root / "labelme") == 0
