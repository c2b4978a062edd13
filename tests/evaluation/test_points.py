import numpy as np
import pyogrio
import pytest
import shapely
from rasterio.warp import transform

import mmseg_mamba
from mmseg_mamba import InputError
from mmseg_mamba.evaluation.points import _estimates

from ..helpers import run
from ..monitoring.test_change_and_areas import save_map
from ..scenes import CRS, GRID, HECTARES_A_PIXEL

IDS = np.repeat([0, 1, 255], [60, 20, 20])[None].repeat(50, 0)
# Ten on land, of which one is water; five on water, of which one is land; and two on no data.
COLUMNS = np.array([*range(10), *range(60, 65), 90, 500]) + 0.5
TRUTH = ["water", *["land"] * 10, *["water"] * 6]
X, Y = GRID["transform"] * (COLUMNS, np.full(17, 7.5))
LON, LAT = transform(CRS, "EPSG:4326", X, Y)


def lines(header, *columns, separator=","):
    return "\n".join(
        [header, *(separator.join(map(str, row)) for row in zip(*columns, strict=True))]
    )


TABLES = {
    "degrees": lines("id,Latitude,Longitude,class", range(17), LAT, LON, TRUTH),
    "metres": lines("X,Y,cover", X, Y, [f" {name.title()}" for name in TRUTH]) + "\n,,\n",
    "x and y in degrees": lines("x,y,label", LON, LAT, [float(n == "water") for n in TRUTH]),
    "Excel": "\ufeff" + lines("lon;lat;class", LON, LAT, TRUTH, separator=";").replace(".", ","),
}


@pytest.mark.parametrize("kind", [*TABLES, "vector"])
def test_points_in_any_file(tmp_path, kind):
    path = tmp_path / ("points.gpkg" if kind == "vector" else "points.csv")
    if kind == "vector":
        shapes, values = shapely.to_wkb(shapely.points(LON, LAT)), [np.array(TRUTH, object)]
        pyogrio.raw.write(path, shapes, values, ["seen"], geometry_type="Point", crs="EPSG:4326")
    else:
        path.write_text(TABLES[kind], "utf-8", newline="\r\n")
    report = mmseg_mamba.score(save_map(tmp_path / "a.tif", IDS), labels=path)
    assert report["confusion_matrix"] == [[9, 1], [1, 4]] and report["Kappa"] == pytest.approx(70)
    assert "2 point(s)" in report["notes"][0]
    water = report["estimates"]["classes"]["water"]
    assert water["users_accuracy"] == pytest.approx(80)
    assert water["estimated_ha"] == pytest.approx((3000 * 0.1 + 1000 * 0.8) * HECTARES_A_PIXEL)
    assert run("score", tmp_path / "a.tif", "--labels", path) == 0


def test_the_worked_example_of_olofsson_and_others():
    mapped_by_true = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    found = _estimates(mapped_by_true.T, np.array([18_000, 13_500, 288_000, 580_500]), "abcd", True)
    first = found["classes"]["a"]
    assert [first["estimated_ha"], first["estimated_ha_ci"]] == pytest.approx(
        [21_158, 6_158], abs=1
    )
    accuracies = [
        first[f"{kind}_accuracy{end}"] for kind in ("users", "producers") for end in ("", "_ci")
    ]
    assert np.round(accuracies).tolist() == [88, 7, 75, 21]
    assert [round(found["overall_accuracy"]), round(found["overall_accuracy_ci"])] == [95, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines("a,b,class", X, Y, TRUTH), "lon and lat"),
        (lines("lon,lat,class", X, Y, TRUTH), "not degrees"),
        (lines("lon,lat,class", LAT, LON, TRUTH), "No point|aligned"),
        (lines("x,y,class", X, Y, ["reeds"] * 17), "reeds"),
        (lines("x,y,a,b", X, Y, TRUTH, TRUTH), "--field"),
    ],
)
def test_a_table_that_is_unclear_is_refused(tmp_path, text, message):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        mmseg_mamba.score(save_map(tmp_path / "a.tif", IDS), labels=tmp_path / "points.csv")
