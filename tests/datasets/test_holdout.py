import random
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import mmseg_mamba
from mmseg_mamba.datasets.folder import open_folder
from mmseg_mamba.datasets.likeness import near_pairs
from mmseg_mamba.datasets.splits import stable_fraction

from ..helpers import make_folder, save


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def picture(seed, tint=0):
    coarse = np.random.default_rng(seed).integers(0, 100, (12, 16, 3)) + tint
    return cv2.resize(coarse.astype(np.uint8), (64, 48))


def make(root, pictures):
    for name, pixels in pictures.items():
        save(root / "images" / name, pixels)
        save(root / "masks" / Path(name).with_suffix(".png"), np.uint8(pixels[..., 0] % 2))
    return root


def held_out(root, **options):
    return {sample.name for sample in open_folder(root, **options).samples("val")}


def recordings():
    """Eight, each in a light of its own, with frames too far apart to look like copies."""
    return {
        f"N{clip}_{50 * frame:05}.png": picture((clip, frame), 20 * clip)
        for clip in range(8)
        for frame in range(6)
    }


def test_recordings_stay_whole(tmp_path):
    val = held_out(make(tmp_path / "data", recordings()))
    assert len(val) == 6 * len({name[:2] for name in val}) == 12


@pytest.mark.parametrize(
    "name_of",
    [
        lambda n: f"f{n}",
        lambda n: f"frame_{n:06}_cam0",
        lambda n: f"a{n * 7919 % 4096:07x}-frame_{n:06}",
        lambda n: f"2024-05-01_12-{n // 5:02}-{n % 5 * 12:02}",
    ],
)
def test_one_long_sequence_is_cut_into_blocks(name_of, tmp_path):
    val = held_out(make(tmp_path / "data", {f"{name_of(n)}.png": picture(n) for n in range(100)}))
    ends = [n for n in range(100) if name_of(n) in val and name_of(n + 1) not in val]
    assert len(val) == 20 and len(ends) <= 2


def test_copies_stay_with_their_original_by_name_or_by_look(tmp_path):
    pictures, random_name = {}, lambda: "".join(rng.choices("abcdefghijkl", k=12))
    rng, families = random.Random(0), []
    for number in range(20):
        stem, pixels = random_name(), picture(number)
        family = {
            f"{stem}_jpg.rf.{random_name()}.png": pixels,
            f"{stem}_jpg.rf.0{random_name()}.png": pixels[:, ::-1],
            f"{random_name()}.jpg": pixels + 9,
        }
        pictures |= family
        families.append({name[:-4] for name in family})
    val = held_out(make(tmp_path / "data", pictures))
    assert len(val) == 12 and all(family <= val or not family & val for family in families)


def test_two_images_give_one_of_each(tmp_path):
    assert len(held_out(make_folder(tmp_path / "data", {"": 2}))) == 1


def test_near_pairs_are_found_among_many_without_comparing_all():
    bits = np.random.default_rng(0).random((4000, 256)) < 0.5
    bits[-50:] = bits[:50] ^ (np.random.default_rng(1).random((50, 256)) < 0.06)
    found = near_pairs([np.packbits(row).tobytes().hex() for row in bits])
    assert sorted(found) == [(index, 3950 + index) for index in range(50)]


def test_a_given_split_that_leaks_is_warned_of_but_not_a_mere_count(tmp_path):
    def warnings(name, pictures):
        root, names = make(tmp_path / name, pictures), list(pictures)
        (root / "val.txt").write_text("\n".join(names[2::6]))
        (root / "train.txt").write_text("\n".join(set(names) - set(names[2::6])))
        return " ".join(mmseg_mamba.check(root)["warnings"])

    assert "8 of the 8 val images have a copy or a neighbouring" in warnings("a", recordings())
    counted = {f"{n}.png": picture(n) for n in range(48)}
    assert not warnings("b", counted)
    assert "2.png and 40.png" in warnings("c", counted | {"2.png": picture(40) + 3})


def test_a_model_is_tested_on_what_it_did_not_see_though_the_folder_grew(tmp_path, tiny_config):
    root = make(tmp_path / "data", {f"f{n}.png": picture(n) for n in range(10, 30)})
    val = held_out(root)
    model = mmseg_mamba.train(tiny_config, data=root, work_dir=tmp_path / "run").model
    make(root, {f"f{n}.png": picture(n) for n in (*range(5), *range(30, 45))})
    assert held_out(root) != val
    mmseg_mamba.test(model, data=root, out=tmp_path / "masks")
    assert {path.stem for path in (tmp_path / "masks").rglob("*.png")} == val


def test_a_format_1_model_is_tested_on_the_split_of_its_time(tmp_path):
    root = make_folder(tmp_path / "data", {"": 30})
    model = shutil.copy(Path(__file__).parents[1] / "stored/format_1/hymambanet.pth", tmp_path)
    mmseg_mamba.test(model, data=root, out=tmp_path / "masks")
    tested = {path.stem for path in (tmp_path / "masks").rglob("*.png")}
    assert tested == {str(n) for n in range(30) if stable_fraction(str(n)) < 0.2}
