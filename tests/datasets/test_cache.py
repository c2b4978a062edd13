"""A second check opens only the files that have changed, and finds what a first one would."""

import os
import shutil
import time

import numpy as np
import pytest

from mmseg_mamba.datasets import cache, folder
from mmseg_mamba.datasets.check import reading
from mmseg_mamba.datasets.check.survey import examine_for_training, survey
from mmseg_mamba.datasets.folder import open_folder
from mmseg_mamba.datasets.presets import loveda
from mmseg_mamba.geo.bands import BandRequest

from ..config.test_resolve import resolved
from ..helpers import WATER_YAML, make_folder, save, save_raster, scene, snapshot
from .test_loveda import make_loveda


@pytest.fixture(autouse=True)
def records(tmp_path, monkeypatch):
    """The cache's folder. Files count as settled at once."""
    monkeypatch.setenv("MMSEG_MAMBA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "SETTLING_SECONDS", 0)
    return tmp_path / "cache/checks"


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that are read."""
    names = []

    def watch(module, name):
        read = getattr(module, name)
        monkeypatch.setattr(module, name, lambda p, *more: names.append(p.name) or read(p, *more))

    watch(reading, "read_image")
    watch(reading, "read_labels")
    for module in folder, loveda:
        watch(module, "read_mask")
    return names


@pytest.fixture
def data(tmp_path):
    return make_folder(tmp_path / "data")


def found_in(root):
    time.sleep(0.02)  # so that the next change has a later time, as settling would ensure
    found = examine_for_training(open_folder(root))
    return found.readings, found.problems, found.warnings


@pytest.mark.parametrize("yaml", [WATER_YAML, None])
def test_a_second_start_opens_nothing_and_resolves_the_same(tmp_path, opened, yaml):
    root = make_folder(tmp_path / "data", yaml=yaml)
    save(root / "images/train/train0.png", scene(0)[0][..., 0])  # grey, so it is read twice
    before, first = snapshot(root), resolved("quick/hymambanet", root)
    assert opened
    opened.clear()
    assert resolved("quick/hymambanet", root).to_dict() == first.to_dict()
    assert opened == [] and snapshot(root) == before


def test_check_training_and_testing_share_it_however_the_path_is_spelt(data, opened, monkeypatch):
    monkeypatch.chdir(data)
    found_in(data.relative_to(data))
    opened.clear()
    resolved("quick/hymambanet", data)
    survey(open_folder(data / "../data"), ["val"], BandRequest(band_count=3))
    assert opened == []


def test_a_presets_search_for_water_is_kept_too(tmp_path, opened):
    root = make_loveda(tmp_path / "data", count=6)
    first = open_folder(root, "loveda-water").splits
    opened.clear()
    loveda._quarters_with_water.cache_clear()
    assert open_folder(root, "loveda-water").splits == first and opened == []


@pytest.mark.skipif(os.name == "nt", reason="Windows has no time of change but mtime")
def test_an_edit_that_keeps_size_and_mtime_is_noticed(data, opened):
    (data / "masks/val/val0.png").unlink()
    path = save(data / "masks/val/val0.bmp", np.zeros((40, 48), np.uint8))
    before = path.stat()
    assert not found_in(data)[1]
    save(path, np.full((40, 48), 7, np.uint8))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    opened.clear()
    assert path.stat().st_size == before.st_size and "val0.bmp holds 7" in found_in(data)[1][0]
    assert opened == ["val0.png", "val0.bmp"]


def test_a_new_sidecar_is_noticed(tmp_path):
    pixels, water = scene(0, bands=1)
    pixels[:10] = 1
    save_raster(tmp_path / "data/images/train/a.v2.tif", pixels)
    save(tmp_path / "data/masks/train/a.v2.png", water)
    assert found_in(tmp_path / "data")[0]["train"][0].ignored_pixels == 0
    (tmp_path / "data/images/train/a.v2.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>1</NoDataValue></PAMRasterBand>'
        "</PAMDataset>"
    )
    assert found_in(tmp_path / "data")[0]["train"][0].ignored_pixels == 480


def test_a_file_that_may_still_change_unseen_is_not_kept(data, records, monkeypatch):
    monkeypatch.setattr(cache, "SETTLING_SECONDS", 3600)
    found_in(data)
    assert not records.exists()


@pytest.mark.parametrize("harm", ["cut", "digit", "other code", "unwritable"])
def test_a_record_that_is_no_use_is_passed_over(data, records, opened, monkeypatch, harm):
    first = found_in(data)
    (record,) = records.iterdir()
    if harm == "other code":
        monkeypatch.setattr(cache, "_reader_version", lambda: b"newer")
    elif harm == "unwritable":
        monkeypatch.setenv("MMSEG_MAMBA_CACHE", str(record))
    else:
        content = record.read_bytes()
        record.write_bytes(content[:-9] if harm == "cut" else content.replace(b"1440", b"1441"))
    opened.clear()
    assert found_in(data) == first and len(opened) == 18


def test_an_interrupted_check_goes_on_from_where_it_was(data, opened):
    def interrupt(done, total):
        if done == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        examine_for_training(open_folder(data), interrupt)
    opened.clear()
    found_in(data)
    assert sorted(set(opened)) == ["val1.png", "val2.png"]


def test_only_our_own_old_records_are_removed(data, records):
    records.mkdir(parents=True)
    old, foreign = records / f"{'0' * 32}.json", records / "notes.json"
    for path in old, foreign:
        path.touch()
        os.utime(path, (0, 0))
    found_in(data)
    assert foreign.exists() and not old.exists()


@pytest.mark.parametrize("seed", range(4))
def test_after_any_edits_it_agrees_with_a_fresh_check(data, tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    yamls = ["", WATER_YAML, "classes: {a: 255, b: other}", WATER_YAML + "bands: [2]\nignore: 7"]
    edits = [
        lambda one, other: shutil.copy2(one, other),
        lambda one, other: one.replace(other),
        lambda one, other: one.write_bytes(one.read_bytes()[:60]),
        lambda one, other: save(one, random.choice(np.uint8([0, 7, 255]), (40, 48))),
        lambda one, other: (data / "dataset.yaml").write_text(random.choice(yamls)),
    ]
    found_in(data)
    for step, edit in enumerate(random.permutation(edits)):
        files = sorted(data.glob(f"{random.choice(['images', 'masks'])}/*/*"))
        edit(*random.choice(files, 2, replace=False))
        remembered = found_in(data)
        with monkeypatch.context() as fresh:
            fresh.setenv("MMSEG_MAMBA_CACHE", str(tmp_path / f"fresh{step}"))
            assert found_in(data) == remembered
