import json

import cv2
import numpy as np
import pytest
from PIL import Image

from mmseg_mamba.geo.bands import BandRequest
from mmseg_mamba.io import image_files
from mmseg_mamba.io.images import image_from_array, read_image
from mmseg_mamba.utils.errors import InputError

from ..helpers import save, save_raster, scene

RGB = scene(0)[0]


@pytest.mark.parametrize("bands", [1, 4, 13])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
def test_all_bands_keep_their_range(tmp_path, bands, dtype):
    pixels = scene(0, bands=bands)[0].astype(dtype) * (1 if dtype == "uint8" else 100)
    assert np.array_equal(read_image(save_raster(tmp_path / "a.tif", pixels)).pixels, pixels)


def test_16_bit_colour_png(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), RGB[..., ::-1] * np.uint16(99))
    assert np.array_equal(read_image(tmp_path / "a.png").pixels, RGB * np.uint16(99))


@pytest.mark.parametrize("name", ["é 湖.png", "a.tif"])
def test_alpha_is_dropped_and_grey_is_repeated(tmp_path, name):
    photo = Image.fromarray(RGB)
    assert np.array_equal(read_image(save(tmp_path / name, photo.convert("RGBA"))).pixels, RGB)
    for mode in "L", "P":
        path = save(tmp_path / name, photo.convert(mode))
        expected = photo.convert(mode).convert("RGB")
        assert np.array_equal(read_image(path, BandRequest(band_count=3)).pixels, expected)


@pytest.mark.parametrize("save_as", [save_raster, save])
def test_chosen_bands_come_in_their_order(tmp_path, save_as):
    pixels = scene(0, bands=4)[0]
    path = save_as(tmp_path / ("a.png" if save_as is save else "a.tif"), pixels)
    assert np.array_equal(read_image(path, BandRequest([4, 1, 2])).pixels, pixels[..., [3, 0, 1]])
    with pytest.raises(InputError, match=r"a\..* has \d band\(s\), but bands \[5\]"):
        read_image(path, BandRequest([5]))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_exif_rotation_is_followed(tmp_path, name):
    exif = Image.Exif()
    exif[274] = 6
    path = save(tmp_path / name, np.rot90(RGB), exif=exif, quality=100, subsampling=0)
    assert np.abs(read_image(path).pixels.astype(int) - RGB).max() < 5


@pytest.mark.parametrize(
    ("dtype", "fill", "nodata"),
    [("uint8", 0, 0), ("int16", -9999, -9999), ("float32", np.nan, None)],
)
def test_nodata_becomes_nan(tmp_path, dtype, fill, nodata):
    pixels = RGB.astype(dtype) + 1
    pixels[:5], pixels[9, 9, 0] = fill, 0
    missing = read_image(save_raster(tmp_path / "a.tif", pixels, nodata=nodata)).missing()
    assert missing[:5].all() and not missing[5:].any()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_cut_off_file_is_named(tmp_path, name, kept):
    content = save(tmp_path / name, RGB).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(InputError, match=name):
        read_image(tmp_path / name)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_the_size_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(image_files, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match="megapixels"):
        read_image(save(tmp_path / name, RGB))


@pytest.mark.parametrize(
    "array", [np.zeros(4), np.zeros((0, 4, 3)), RGB.transpose(2, 0, 1), RGB > 9]
)
def test_an_array_that_is_no_picture(array):
    with pytest.raises(InputError, match="The array"):
        image_from_array(array, "The array", BandRequest(band_count=3))


@pytest.mark.parametrize("way", ["pixel", "band", "a page a band", "a page a row", "pages"])
def test_a_tiffs_bands_are_all_read_however_they_are_stored(tmp_path, way):
    pixels = np.random.default_rng(0).integers(1, 9000, (20, 30, 6), np.uint16)
    path = tmp_path / "a.tif"
    if way in ("pixel", "band"):
        save_raster(path, pixels, interleave=way)
    else:  # as tifffile and Pillow write an array
        stored = pixels if way == "a page a row" else pixels.transpose(2, 0, 1)
        first, *others = (Image.fromarray(page.copy()) for page in stored)
        said = "" if way == "pages" else json.dumps({"shape": stored.shape})
        first.save(path, save_all=True, append_images=others, description=said)
    assert np.array_equal(read_image(path).pixels, pixels)
