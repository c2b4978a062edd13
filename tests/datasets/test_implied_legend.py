"""A proposed dataset.yaml, saved as it is, reads the masks as they were drawn."""

import os

import cv2
import numpy as np
import pytest

from mmseg_mamba.datasets.legend.census import count_values
from mmseg_mamba.datasets.legend.implied import guess_legend
from mmseg_mamba.datasets.spec import read_spec
from mmseg_mamba.io.masks import read_mask

from ..helpers import save, save_raster
from ..io.test_masks import paletted


def guess_of(*paths):
    return guess_legend([(path, count_values(read_mask(path))) for path in paths])


def as_proposed(root, *paths):
    """The masks' labels, and the legend."""
    guess = guess_of(*paths)
    (root / "dataset.yaml").write_text(guess.proposal, encoding="utf-8")
    legend = read_spec(root).legend
    assert guess.doubt and legend == guess.legend
    return [legend.decode(read_mask(path)) for path in paths], legend


def blocks(random, count, side=16):
    """Every label from 0 to `count`, in squares."""
    return np.kron(
        random.permutation(np.arange(36) % count).reshape(6, 6), np.ones((side,) * 2, int)
    )


def same_classes(labels, drawn):
    """Whatever their ids."""
    pairs = set(zip(np.ravel(labels), np.ravel(drawn), strict=True))
    return len(pairs) == len(np.unique(labels)) == len(np.unique(drawn))


@pytest.mark.parametrize("seed", range(6))
def test_any_values_in_any_mix_of_forms(tmp_path, seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 30)
    drawn = [blocks(random, count, 3) for _ in range(3)]
    colours = random.integers(256, size=(count, 3), dtype=np.uint8)
    greys = random.choice(np.arange(1, 255, dtype=np.uint8), count, replace=False)
    for first, second, third in (
        (colours[drawn[0]], paletted(drawn[1], colours), colours[drawn[2]]),
        (*(paletted(d, colours) for d in drawn[:2]), paletted(count - 1 - drawn[2], colours[::-1])),
        (greys[drawn[0]], paletted(drawn[1], greys.repeat(3)), greys[drawn[2]].astype(np.uint16)),
    ):
        paths = [save(tmp_path / f"{i}.png", m) for i, m in enumerate((first, second, third))]
        assert same_classes(as_proposed(tmp_path, *paths)[0], drawn)


@pytest.mark.parametrize("seed", range(4))
def test_colours_in_jpegs(tmp_path, seed):
    random = np.random.default_rng(seed)
    corners = np.array(list(np.ndindex(2, 2, 2)), np.uint8) * 200 + 20
    colours = random.permutation(corners)[: random.integers(3, 7)]
    drawn = [blocks(random, len(colours)) for _ in range(2)]
    paths = [
        save(tmp_path / f"{i}.jpg", colours[d], quality=90 - 15 * i) for i, d in enumerate(drawn)
    ]
    labels, legend = as_proposed(tmp_path, *paths)
    middles = np.s_[:, 8::16, 8::16]
    assert len(legend.names) == len(colours)
    assert same_classes(np.array(labels)[middles], np.array(drawn)[middles])


def test_smoothed_edges_are_not_255_classes(tmp_path):
    disc = cv2.circle(np.zeros((300, 300), np.uint8), (150, 150), 90, 255, -1)
    smooth = cv2.GaussianBlur(disc, (0, 0), 2)
    smooth[0, :256] = np.arange(256)
    (labels,), legend = as_proposed(tmp_path, save(tmp_path / "m.png", smooth))
    assert (legend.values, legend.ignore) == ([[0], [255]], ["other"])
    assert np.array_equal(labels, np.select([smooth == 0, smooth == 255], [0, 1], 255))


@pytest.mark.parametrize("side", [1, 4])
def test_many_classes_are_no_smoothed_edges(tmp_path, side):
    ids = np.kron(np.arange(150, dtype=np.uint8).reshape(10, 15), np.ones((side, side), np.uint8))
    guess = guess_of(save(tmp_path / "m.png", ids))
    assert guess.doubt is None and len(guess.legend.names) == 150


@pytest.mark.parametrize(
    ("values", "nodata", "labels"),
    [
        ([1, 2, 255], None, [0, 1, 255]),
        ([0, 128, 255], None, [0, 1, 2]),
        ([1, 255], None, [0, 1]),
        ([0, 1, 2], 0, [255, 0, 1]),
        ([-1, 0.5, 300, -9999, np.nan], -9999, [0, 1, 2, 255, 255]),
    ],
)
def test_what_is_proposed_as_ignored(tmp_path, values, nodata, labels):
    path = save_raster(tmp_path / "m.tif", np.array([values], np.float32), nodata=nodata)
    assert as_proposed(tmp_path, path)[0][0].tolist() == [labels]


def test_a_grey_in_a_coloured_palette_is_an_index_like_the_others(tmp_path):
    colours = [[0, 0, 0], [128, 0, 0], [128, 128, 128]]
    paths = [save(tmp_path / f"{i}.png", paletted(np.array([[0, i]]), colours)) for i in (1, 2)]
    guess = guess_of(*paths)
    assert guess.doubt is None and guess.legend.decode(read_mask(paths[1])).tolist() == [[0, 2]]


@pytest.mark.parametrize("values", [1, 900])
def test_too_few_or_too_many_values_get_no_proposal(tmp_path, values):
    guess = guess_of(save(tmp_path / "m.png", np.arange(values, dtype=np.uint16)[None]))
    assert guess.doubt and guess.legend is None and "land: 0" in guess.remedy(tmp_path)


@pytest.mark.skipif(os.name == "nt", reason="no file can have this name there")
def test_a_file_name_adds_no_setting(tmp_path):
    path = save(tmp_path / "a\nresize: [1, 1] #\u2028bands: 1 #.png", np.uint8([[3, 5]]))
    as_proposed(tmp_path, path)
    assert read_spec(tmp_path).resize is read_spec(tmp_path).bands is None


def test_a_slight_blur_of_black_and_white_is_no_classes_either(tmp_path):
    disc = cv2.circle(np.zeros((99, 99), np.uint8), (50, 50), 30, 255, -1)
    smooth = cv2.blur(disc, (3, 3))
    (labels,), _ = as_proposed(tmp_path, save(tmp_path / "m.png", smooth))
    assert np.array_equal(labels, np.select([smooth == 0, smooth == 255], [0, 1], 255))
