import numpy as np
import pytest

from mmseg_mamba.datasets.transforms import AlignedResize, BandJitter, BandRotate
from mmseg_mamba.datasets.transforms.augment import QuarterTurn

from ..helpers import scene

any_picture = pytest.mark.parametrize(
    ("bands", "dtype", "scale"),
    [
        (1, "uint8", 1),
        (3, "uint8", 1),
        (4, "uint16", 40),
        (3, "float32", 0.004),
        (13, "float32", 40),
    ],
)


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


@any_picture
def test_jitter_keeps_bands_type_and_scale(bands, dtype, scale):
    image = (scene(0, bands=bands)[0] * float(scale)).astype(dtype)
    results = [BandJitter()({"img": image.copy()})["img"] for _ in range(40)]
    assert all((out.shape, out.dtype) == (image.shape, image.dtype) for out in results)
    ratios = np.array([out.mean((0, 1)) / image.mean((0, 1)) for out in results])
    assert ratios.mean(0) == pytest.approx(1, abs=0.15) and (ratios.std(0) > 0.1).all()
    assert np.array_equal(BandJitter(0, 0, 0, 0)({"img": image})["img"], image)


def test_hue_and_saturation_leave_grey_alone():
    grey = np.full((2, 2, 3), 77, np.uint8)
    assert all((BandJitter(0, 0)({"img": grey})["img"] == 77).all() for _ in range(20))


def test_jitter_does_not_spread_missing_pixels():
    image = scene(0)[0].astype(np.float32)
    image[0, 0] = np.nan
    assert all(np.isnan(BandJitter()({"img": image})["img"]).sum() == 3 for _ in range(10))


@any_picture
def test_rotation_pads_every_band_and_keeps_the_mask_on_the_picture(bands, dtype, scale):
    image, water = scene(0, bands=bands)
    sample = {"img": (image * float(scale)).astype(dtype), "seg_fields": ["gt_seg_map"]}
    turned = BandRotate(prob=1, degree=60, pad_val=9)(
        sample | {"gt_seg_map": water.astype("uint8")}
    )
    corners = turned["gt_seg_map"] == 255
    assert corners.any() and (turned["img"][corners] == 9).all()
    assert ((turned["img"][..., 0] < 110 * scale) == turned["gt_seg_map"])[~corners].mean() > 0.99


@pytest.mark.parametrize("scale", [(256, 256), (701, 97), (37, 1111)])
@pytest.mark.parametrize("keep_ratio", [False, True])
def test_resized_labels_stay_on_their_pixels(scale, keep_ratio):
    places = np.dstack(np.mgrid[:360, :480]).astype(np.float32)
    labels = {"rows": places[..., 0].copy(), "columns": places[..., 1].copy()}
    out = AlignedResize(scale, keep_ratio=keep_ratio)(
        {"img": places, **labels, "seg_fields": list(labels)}
    )
    assert np.abs(np.dstack([out["rows"], out["columns"]]) - out["img"]).max() <= 0.501


@pytest.mark.parametrize("size", [(20, 20), (12, 30), (1, 1)])
def test_turning_keeps_the_labels_on_the_image(size):
    np.random.seed(0)
    labels = np.arange(size[0] * size[1]).reshape(size)
    changed = False
    for _ in range(8):
        image = np.dstack([labels] * 4)
        out = QuarterTurn()({"img": image, "gt_seg_map": labels, "seg_fields": ["gt_seg_map"]})
        assert out["img"].shape == image.shape and (out["img"][..., 3] == out["gt_seg_map"]).all()
        changed |= (out["gt_seg_map"] != labels).any()
    assert changed == (labels.size > 1)
