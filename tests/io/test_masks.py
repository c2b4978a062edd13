"""A mask gives the same labels however it was saved."""

import numpy as np
import pytest
from PIL import Image

from mmseg_mamba.datasets.legend.declared import Legend
from mmseg_mamba.datasets.legend.implied import infer_legend
from mmseg_mamba.io.masks import read_mask
from mmseg_mamba.utils.errors import InputError

from ..helpers import save, save_raster, scene

WATER = scene(0)[1]
ZERO_255 = Legend(["land", "water"], [[0], [255]])
ZERO_ONE = Legend(["land", "water"], [[0], [1]])


def paletted(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(colours).tolist())
    return image


def quantised(grey):
    """With an entry for each grey that is used, lightest first, so that no index is its grey."""
    greys = np.unique(grey)[::-1]
    return paletted((grey[..., None] == greys).argmax(2), greys.repeat(3))


def as_mode(mode):
    return lambda path, grey: save(path / "m.png", Image.fromarray(grey).convert(mode))


FORMS = {
    **{mode: as_mode(mode) for mode in ("L", "LA", "P", "RGB", "RGBA")},
    "quantised": lambda path, grey: save(path / "m.png", quantised(grey)),
    "16-bit": lambda path, grey: save(path / "m.png", grey.astype(np.uint16)),
    "gif": lambda path, grey: save(path / "m.gif", grey),
    "webp": lambda path, grey: save(path / "m.webp", grey, lossless=True),
    "bmp": lambda path, grey: save(path / "m.bmp", grey),
    "tiff": lambda path, grey: save(path / "m.TIF", grey),
    "palette tiff": lambda path, grey: save(path / "m.tif", quantised(grey)),
    "float tiff": lambda path, grey: save_raster(path / "m.tif", grey.astype(np.float32)),
    "nodata 0": lambda path, grey: save_raster(path / "m.tif", grey, nodata=0),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("water", [1, 255])
def test_every_form_gives_the_same_labels(tmp_path, form, water):
    mask = read_mask(FORMS[form](tmp_path, WATER * np.uint8(water)))
    declared = [Legend("ab", [[land], [water]]) for land in (0, "other")]
    for legend in *declared, infer_legend(tmp_path, [mask]):
        assert np.array_equal(legend.decode(mask), WATER)


@pytest.mark.parametrize("legend", [ZERO_255, ZERO_ONE, Legend("ab", [[0], [1]], [255])])
@pytest.mark.parametrize("name", ["m.png", "m.tif"])
def test_one_bit_masks_fit_either_legend(tmp_path, legend, name):
    assert np.array_equal(legend.decode(read_mask(save(tmp_path / name, WATER))), WATER)


def test_a_palette_is_read_by_index_or_by_colour_as_the_legend_says(tmp_path):
    mask = read_mask(save(tmp_path / "m.png", paletted(WATER, [[9, 99, 9], [0, 0, 255]])))
    by_colour = Legend("ab", [["#0000ff"], ["other"]], ["#000000"])
    assert np.array_equal(ZERO_ONE.decode(mask), WATER)
    assert np.array_equal(by_colour.decode(mask), ~WATER)


@pytest.mark.parametrize("name", ["m.jpg", "m.webp"])
def test_lossy_edges_go_to_the_nearest_value(tmp_path, name):
    mask = read_mask(save(tmp_path / name, WATER * np.uint8(255), quality=60))
    assert len(mask.values) > 4
    for legend in ZERO_255, infer_legend(tmp_path, [mask]):
        assert np.array_equal(legend.decode(mask), WATER)


@pytest.mark.parametrize("name", ["m.png", "m.jpg"])
def test_an_unclaimed_area_names_the_file_and_value(tmp_path, name):
    with pytest.raises(InputError, match=rf"{name} holds 128, which no class"):
        ZERO_255.decode(read_mask(save(tmp_path / name, np.full((16, 16), 128, np.uint8))))


def test_a_small_third_class_in_a_jpeg_is_not_merged(tmp_path):
    grey = np.zeros((200, 200), np.uint8)
    grey[:90], grey[150:165, 20:35] = 255, 128
    with pytest.raises(InputError, match="unclear"):
        infer_legend(tmp_path, [read_mask(save(tmp_path / "m.jpg", grey))])


def test_nodata_0_beside_two_classes_is_ambiguous(tmp_path):
    mask = read_mask(save_raster(tmp_path / "m.tif", np.array([[0, 1, 2]], np.uint8), nodata=0))
    with pytest.raises(InputError, match="nodata"):
        infer_legend(tmp_path, [mask])


def test_values_do_not_wrap_at_256(tmp_path):
    mask = read_mask(save(tmp_path / "m.png", WATER * np.uint16(256)))
    assert np.array_equal(Legend("ab", [[0], [256]]).decode(mask), WATER)
    with pytest.raises(InputError, match="holds 256"):
        ZERO_ONE.decode(mask)


def test_255_nan_and_nodata_are_ignored(tmp_path):
    values = np.array([[0, 1, 255, np.nan, -9999]], np.float32)
    mask = read_mask(save_raster(tmp_path / "m.tif", values, nodata=-9999))
    assert infer_legend(tmp_path, [mask]).decode(mask).tolist() == [[0, 1, 255, 255, 255]]


def test_white_is_no_ignore_among_colours(tmp_path):
    mask = read_mask(save(tmp_path / "m.png", np.full((2, 2, 3), 255, np.uint8)))
    with pytest.raises(InputError, match="no class claims"):
        Legend("ab", [["#FF0000"], ["#0000FF"]]).decode(mask)


@pytest.mark.parametrize(
    "values", [[0], [1, 2], [0, 1, 2, 4], [0, 128, 255], [[0, 0, 0], [0, 0, 9]]]
)
def test_ambiguous_masks_ask_for_a_dataset_yaml(tmp_path, values):
    mask = read_mask(save(tmp_path / "m.png", np.array([values], np.uint8)))
    with pytest.raises(InputError, match=r"dataset\.yaml"):
        infer_legend(tmp_path, [mask])


@pytest.mark.parametrize("seed", range(5))
def test_any_colours_round_trip(tmp_path, seed):
    random = np.random.default_rng(seed)
    colours = random.integers(256, size=(random.integers(2, 40), 3), dtype=np.uint8)
    labels = random.integers(len(colours), size=random.integers(1, 30, 2))
    legend = Legend(range(len(colours)), [[f"#{bytes(colour).hex()}"] for colour in colours])
    for image in colours[labels], paletted(len(colours) - 1 - labels, colours[::-1]):
        assert np.array_equal(legend.decode(read_mask(save(tmp_path / "m.png", image))), labels)
