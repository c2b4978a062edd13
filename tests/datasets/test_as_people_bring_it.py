"""Whole folders in the forms that users have, from the check to the batch and the prediction."""

import shutil

import numpy as np
import pytest
import torch
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS
from PIL import Image

from mmseg_mamba import Predictor
from mmseg_mamba.datasets import FolderDataset
from mmseg_mamba.datasets.check.survey import examine_for_training
from mmseg_mamba.datasets.folder import open_folder
from mmseg_mamba.model_file import read_checkpoint

from ..config.test_resolve import resolved
from ..helpers import WATER_YAML, make_folder, refusal, run, save, save_raster, scene
from ..io.test_masks import FORMS
from .test_folder import LOADING

# Each EXIF orientation, and how a camera stores an upright picture under it.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def save_turned(path, pixels, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    options = dict(quality=100, subsampling=0, lossless=True)
    return save(path, STORED[orientation](pixels), exif=exif, **options)


def examined(root):
    return examine_for_training(open_folder(root))


def loaded(root, split="train", band_count=3):
    """The pictures and labels that training gets from a folder which passes the check."""
    assert examined(root).problems == []
    pipeline = [dict(type="LoadBands", band_count=band_count), LOADING[1]]
    items = list(FolderDataset(str(root), split, pipeline=pipeline))
    order = -1 if band_count == 3 else 1
    return [item["img"][..., ::order] for item in items], [item["gt_seg_map"] for item in items]


def waters(count):
    return [scene((0, 0, index))[1] for index in range(count)]


def test_masks_of_0_and_255_are_two_classes(tmp_path):
    root = make_folder(tmp_path, yaml=None)
    assert np.array_equal(loaded(root)[1], waters(6))
    assert resolved("quick/hymambanet", root).model.decode_head.num_classes == 2


def test_beside_0_and_1_the_value_255_is_ignored(tmp_path):
    root, labels = make_folder(tmp_path, {"train": 3}, yaml=None), np.uint8(waters(3))
    labels[0, :5] = 255  # in one mask only
    for index, mask in enumerate(labels):
        save(root / f"masks/train/train{index}.png", mask)
    assert np.array_equal(loaded(root)[1], labels)
    assert examined(root).class_pixels("train").tolist() == [(labels == i).sum() for i in (0, 1)]


@pytest.mark.parametrize("yaml", [WATER_YAML, None])
def test_a_folder_of_masks_in_every_form(tmp_path, yaml):
    forms = [*FORMS.values(), lambda path, grey: save(path / "m.png", grey > 0)]
    for index, form in enumerate(forms):
        save(tmp_path / f"images/train/{index:02}/m.png", scene((0, 0, index))[0])
        form(tmp_path / f"masks/train/{index:02}", waters(index + 1)[-1] * np.uint8(255))
    (tmp_path / "dataset.yaml").write_text(yaml or "")
    assert np.array_equal(loaded(tmp_path)[1], waters(len(forms)))


def test_greys_along_the_edges_are_forgiven_in_lossy_files_only(tmp_path):
    root = make_folder(tmp_path, {"train": 1})
    exact = root / "masks/train/train0.png"
    lossy = save(exact.with_suffix(".jpg"), Image.open(exact).copy(), quality=60)
    exact.unlink()
    assert np.array_equal(loaded(root)[1], waters(1))
    save(exact, np.array(Image.open(lossy)))
    lossy.unlink()
    assert "which no class claims" in examined(root).problems[0]


@pytest.mark.parametrize(("pixel", "named"), [(7, "7"), ([18, 52, 86], "#123456")])
def test_one_unclaimed_pixel_stops_training_before_it_starts(tmp_path, capsys, pixel, named):
    root, mask = make_folder(tmp_path / "data"), np.zeros((40, 48, 3), np.uint8)
    mask[3, 4] = pixel
    save(root / "masks/val/val2.png", mask)
    words = ["train", "quick/hymambanet", "--data", root, "--work-dir", tmp_path / "run"]
    assert f"val2.png holds {named}," in refusal(capsys, *words)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("command", ["check", "train"])
def test_one_report_has_every_kind_of_problem(tmp_path, capsys, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    root = make_folder(tmp_path / "data", {"train": 6, "test": 1}, WATER_YAML + "  ice: 9")
    (root / "masks/train/train0.png").unlink()
    save(root / "masks/train/train1.png", np.zeros((5, 5), np.uint8))
    cut = root / "images/train/train2.png"
    cut.write_bytes(cut.read_bytes()[:999])
    (root / "images/val").mkdir()
    save(root / "images/test/test0.bmp", Image.open(root / "images/train/train3.png"))
    (root / "images/test/test0.png").unlink()
    assert run(*(["check"] if command == "check" else ["train", "quick/ldmnet", "--data"]), root)
    report = "".join(capsys.readouterr())
    for part in (
        "train0.png has no mask",
        "train1.png is 5x5",
        "train2.png is cut off",
        f"The val split of {root} has no images",
        "'ice' has no pixels",
        "test0.bmp (test) are the same picture",
        "5 problem",
    ):
        assert part in report


@pytest.mark.parametrize("seed", range(8))
def test_any_untidy_folder_is_the_same_as_a_clean_one(tmp_path, seed):
    random = np.random.default_rng(seed)
    stems = ["lake 1", "Zürich", "湖.v2", "озеро (copy)", "no", "007"]
    listed, expected = seed % 2, {}
    encoding = random.choice(["utf-8", "utf-8-sig"])
    spellings = {"train": "Train", "val": ["val", "valid", "validation", "Val"][seed // 2]}
    for (split, spelling), own in zip(
        spellings.items(), np.split(random.permutation(stems), [4]), strict=True
    ):
        folder = "" if listed else spelling
        for stem in own:
            image, water = scene(stems.index(stem))
            suffix = random.choice([".JPG", ".jpeg", ".tiff", ".TIF", ".PNG"])
            path = save(tmp_path / "images" / folder / f"{stem}{suffix}", image)
            save(tmp_path / "masks" / folder / f"{stem}{random.choice(['.png', '.tiff'])}", water)
            expected[split, stem] = np.array(Image.open(path)), water
            path.with_name(f"{path.name}.aux.xml").write_text("<PAMDataset/>")
            for world_file in ".tfw", ".jgw":
                path.with_suffix(world_file).write_text("1\n0\n0\n-1\n0\n0\n")
            for clutter in ".DS_Store", "Thumbs.db", f"._{path.name}":
                for kind in "images", "masks":
                    (tmp_path / kind / folder / clutter).write_bytes(b"\0")
        if listed:
            (tmp_path / f"{spelling}.txt").write_text("\n".join(own), encoding, newline="\r\n")
    (tmp_path / "dataset.yaml").write_text(WATER_YAML, encoding, newline="\r\n")

    found = examined(tmp_path)
    assert found.warnings == [] and found.class_names == ["land", "water"]
    got = {
        (split, sample.name): (image, labels)
        for split in spellings
        for sample, image, labels in zip(
            found.folder.samples(split), *loaded(tmp_path, split), strict=True
        )
    }
    assert got.keys() == expected.keys()
    for key, (image, water) in expected.items():
        assert np.abs(got[key][0].astype(int) - image).max() <= 2  # JPEG decoders differ
        assert np.array_equal(got[key][1], water)


@pytest.mark.parametrize(("suffix", "bands"), [("jpg", 3), ("png", 3), ("webp", 3), ("png", 4)])
def test_turned_photos_line_up_with_their_masks_in_training(tmp_path, suffix, bands):
    for orientation in STORED:
        image, water = scene(orientation, bands=bands)
        save_turned(tmp_path / f"images/train/{orientation}.{suffix}", image, orientation)
        # Some tools copy the photo's tag to the mask, and some save it upright.
        save_turned(
            tmp_path / f"masks/train/{orientation}.png", water, orientation % 2 or orientation
        )
    (tmp_path / "dataset.yaml").write_text(f"bands: {list(range(1, bands + 1))}")
    images, labels = loaded(tmp_path, band_count=bands)
    assert np.array_equal(labels, [scene(orientation)[1] for orientation in STORED])
    assert np.array_equal(np.array(images)[..., 0] < 110, labels)
    assert "7 photo(s) are turned" in examined(tmp_path).warnings[0]


def test_a_mask_drawn_on_the_unturned_photo_is_explained(tmp_path):
    image, water = scene(0)
    save_turned(tmp_path / "images/train/a.jpg", image, 6)
    save(tmp_path / "masks/train/a.png", STORED[6](water))
    assert "turned by its EXIF tag" in examined(tmp_path).problems[0]


def test_turned_and_rgba_photos_line_up_in_prediction(trained, tmp_path):
    predictor, image = Predictor(trained.model), scene(0)[0]
    rgba = np.array(Image.fromarray(image).convert("RGBA"))
    for orientation in STORED:
        path = save_turned(tmp_path / "a.png", rgba if orientation % 2 else image, orientation)
        assert np.array_equal(predictor(path), predictor(image))
    grey = image[..., 0]
    assert np.array_equal(predictor(save_turned(path, grey, 6)), predictor(np.dstack([grey] * 3)))


def test_grey_and_rgba_photos_among_rgb_in_training(tmp_path):
    root, expected = make_folder(tmp_path, {"train": 4}), []
    for index, mode in enumerate(["L", "RGBA", "LA", "RGB"]):
        photo = Image.fromarray(scene((0, 0, index))[0]).convert(mode)
        save(root / f"images/train/train{index}.png", photo)
        expected.append(np.array(photo.convert("RGB")))
    assert np.array_equal(loaded(root)[0], expected)


def make_bands(root, bands, dtype, gain):
    """The training pictures. Each has its own brightness, and the others are brighter still."""
    images = []
    for index, split in enumerate(["train", "train", "train", "val"]):
        image, water = scene(index, bands=bands)
        images.append((image * (gain * (index + 1) / 4)).astype(dtype))
        save_raster(root / f"images/{split}/{index}.tif", images[-1])
        save(root / f"masks/{split}/{index}.png", water)
    return np.array(images[:3])


@pytest.mark.parametrize("bands", [1, 2, 4, 13])
@pytest.mark.parametrize(
    ("dtype", "gain"), [("uint8", 1), ("uint16", 250), ("int16", -100), ("float32", 0.001)]
)
def test_one_normalisation_is_learnt_from_the_training_split(tmp_path, bands, dtype, gain):
    images = make_bands(tmp_path, bands, dtype, gain)
    learnt = resolved("quick/hymambanet", tmp_path).model.data_preprocessor
    assert learnt.mean == pytest.approx(images.mean((0, 1, 2), np.float64))
    assert learnt.std == pytest.approx(images.std((0, 1, 2), np.float64))
    assert np.array_equal(loaded(tmp_path, band_count=bands)[0], images)


def test_the_normalisation_is_saved_and_the_same_for_every_tile(tiny_config, tmp_path):
    images = make_bands(tmp_path / "data", 13, "uint16", 250)
    assert run("train", tiny_config, "--data", tmp_path / "data", "--work-dir", tmp_path) == 0
    shutil.rmtree(tmp_path / "data")
    preprocessor = read_checkpoint(tmp_path / "model.pth")[0].network["data_preprocessor"]
    assert preprocessor["mean"] == pytest.approx(images.mean((0, 1, 2)))
    tiles = torch.from_numpy(images[:, :32, :32].astype(np.float32)).permute(0, 3, 1, 2)
    inputs = MODELS.build(preprocessor)({"inputs": list(tiles)})["inputs"].permute(0, 2, 3, 1)
    expected = (images - images.mean((0, 1, 2))) / images.std((0, 1, 2))
    assert np.allclose(inputs, expected[:, :32, :32], atol=1e-4)


def test_near_infrared_that_gdal_tagged_as_alpha_is_kept(tmp_path):
    image, water = scene(0, bands=4)
    image[..., 3][water] = 0  # as dark as transparency
    save_raster(tmp_path / "images/train/a.tif", image, photometric="RGB", alpha="YES")
    save(tmp_path / "masks/train/a.png", water)
    assert examined(tmp_path).band_count == 4
    images, labels = loaded(tmp_path, band_count=4)
    assert np.array_equal(images[0], image) and np.array_equal(labels[0], water)


def test_the_weights_of_another_network_are_refused(trained, tmp_path, capsys):
    words = ["train", "quick/ldmnet", "--data", trained.data, "--work-dir", tmp_path]
    message = refusal(capsys, *words, "--cfg-options", f"load_from={trained.model}")
    assert "model.pth is of another network" in message


def test_a_last_batch_of_one_trains_with_global_pooling_before_a_norm(tmp_path, monkeypatch):
    root, sizes, loss = make_folder(tmp_path / "data", {"train": 3}), [], EncoderDecoder.loss
    monkeypatch.setattr(
        EncoderDecoder, "loss", lambda net, x, labels: sizes.append(len(x)) or loss(net, x, labels)
    )
    options = [
        "train_cfg.max_iters=2", "train_dataloader.batch_size=2",
        "train_dataloader.sampler.type=DefaultSampler",
    ]  # fmt: skip
    words = ["--data", root, "--work-dir", tmp_path / "run", "--cfg-options", *options]
    assert run("train", "quick/ddrnet", *words) == 0
    weights = read_checkpoint(tmp_path / "run/model.pth")[1]
    assert sizes == [2, 1] and all(tensor.isfinite().all() for tensor in weights.values())
