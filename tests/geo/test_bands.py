import pytest

from mmseg_mamba.geo.bands import LANDSAT_7, LANDSAT_8, SENTINEL_2, BandNames
from mmseg_mamba.utils.errors import InputError


@pytest.mark.parametrize(
    ("names", "clue", "sensor", "near_infrared"),
    [
        ("B2 B3 B4 B8", "", SENTINEL_2, "B8"),
        ("B04 B8A B11", "", SENTINEL_2, "B8A"),
        ("B8A B08", "", SENTINEL_2, "B08"),
        (
            "T33UUP_20240712_B04_10m T33UUP_20240712_B08_10m",
            "",
            SENTINEL_2,
            "T33UUP_20240712_B08_10m",
        ),
        ("SR_B4 SR_B5 SR_B6", "", LANDSAT_8, "SR_B5"),
        ("B4 B5 B8", "LC08_L1TP_190026.tif", LANDSAT_8, "B5"),
        ("B04 B05", "HLS.L30.T33UUP.2024194", LANDSAT_8, "B05"),
        ("B1 B2 B3 B4", "LE07_L1TP", LANDSAT_7, "B4"),
        ("Red Near-infrared", "", None, "Near-infrared"),
    ],
)
def test_the_sensor_says_which_band_is_which(names, clue, sensor, near_infrared):
    found = BandNames.of(names.split(), [clue])
    assert found.sensor == sensor
    for wanted in BandNames(("nir",)), BandNames(("B8",), SENTINEL_2):
        assert found.at(found.find(wanted, "a.tif")).names == (near_infrared,)


@pytest.mark.parametrize(
    "names",
    [
        ["Band 1", "Band 2"],
        ["b1", "b2", "b3", "b4"],
        ["Layer_1"],
        ["red", None],
        ["x", "x"],
        ["1", "2"],
    ],
)
def test_names_that_only_count_are_no_names(names):
    assert BandNames.of(names, []) is None


def test_other_names_match_as_text_and_an_unknown_sensor_is_not_guessed():
    assert BandNames(("VH", "VV")).find(BandNames(("vv", "vh")), "a.tif") == [1, 0]
    with pytest.raises(InputError, match=r"lacks the band\(s\) nir; it has B4, B5"):
        BandNames.of(["B4", "B5"], []).find(BandNames(("nir",)), "a.tif")
