import csv
import json
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from rasterio.warp import calculate_default_transform, reproject

import mmseg_mamba
from mmseg_mamba import InputError
from mmseg_mamba.monitoring.districts import date_of

from ..deliveries import write
from ..helpers import run
from ..scenes import CRS, GRID, HECTARES_A_PIXEL, read_map, save_polygons, water_of

BEFORE, AFTER = water_of([(20, 20, 120, 100)]), water_of([(60, 20, 200, 100)])


def save_map(path, ids, classes=("land", "water"), **profile):
    with rasterio.open(
        write(path, ids.astype("uint8")[None], nodata=255, **profile), "r+"
    ) as raster:
        raster.update_tags(classes=json.dumps(classes))
    return path


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("grid", ["same", "coarser", "degrees"])
def test_gain_loss_and_what_was_not_seen(tmp_path, grid):
    later, profile = AFTER.astype("uint8"), {}
    later[:40] = 255
    if grid == "coarser":
        later = later[::2, 10::2]
        profile["transform"] = GRID["transform"] * rasterio.Affine(2, 0, 10, 0, 2, 0)
    elif grid == "degrees":
        bounds = rasterio.transform.array_bounds(240, 320, GRID["transform"])
        transform, *size = calculate_default_transform(CRS, "EPSG:4326", 1280, 960, *bounds)
        profile, warped = (
            {"crs": "EPSG:4326", "transform": transform},
            np.full(size[::-1], 255, "uint8"),
        )
        later = reproject(
            later,
            warped,
            src_transform=GRID["transform"],
            src_crs=CRS,
            dst_transform=transform,
            dst_crs="EPSG:4326",
            src_nodata=255,
            dst_nodata=255,
        )[0]
    maps = save_map(tmp_path / "a.tif", BEFORE), save_map(tmp_path / "b.tif", later, **profile)
    found = mmseg_mamba.change(*maps, out=tmp_path / "out")
    rows = {(row["from"], row["to"]): float(row["hectares"]) for row in table(found.files["table"])}
    for pair, name, width in (
        (("land", "water"), "gained", 80),
        (("water", "land"), "lost", 40),
        (("water", "water"), "kept", 60),
    ):
        expected = pytest.approx(
            width * 60 * HECTARES_A_PIXEL, rel=0.01 if grid == "degrees" else 1e-5
        )
        assert rows[pair] == expected and found.hectares[f"water {name}"] == expected
    meta, _, _, columns = pyogrio.raw.read(found.files["polygons"])
    assert sorted(columns[list(meta["fields"]).index("class")]) == ["water gained", "water lost"]
    assert set(np.unique(read_map(found.files["map"]))) == {0, 1, 2, 3, 255}
    assert found.files["picture"].read_bytes()[1:4] == b"PNG"


def test_many_classes_and_their_names_stay_text(tmp_path):
    classes = "=1+1", "$x^$", "湖"
    maps = (
        save_map(tmp_path / "a.tif", BEFORE, classes),
        save_map(tmp_path / "b.tif", 2 * AFTER, classes),
    )
    assert run("change", *maps, "--out", tmp_path, "--no-polygons") == 0
    pixels = {
        (row["from"], row["to"]): int(row["pixels"]) for row in table(tmp_path / "change.csv")
    }
    assert pixels["'=1+1", "湖"] == 80 * 80 and pixels["$x^$", "湖"] == 60 * 80
    assert not (tmp_path / "change.gpkg").exists()
    with pytest.raises(InputError, match="another input"):
        mmseg_mamba.change(*maps[::-1], out=tmp_path)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"classes": ("soil", "crop")}, "different classes"),
        ({"transform": GRID["transform"] * rasterio.Affine.translation(320, 0)}, "don't overlap"),
        ({"crs": "EPSG:32719"}, "don't overlap"),
        ({"ids": np.full(AFTER.shape, 255)}, "both have seen"),
        ({"ids": AFTER * 7}, "holds 7"),
    ],
)
def test_maps_that_cannot_be_compared(tmp_path, other, message):
    maps = (
        save_map(tmp_path / "a.tif", BEFORE),
        save_map(tmp_path / "b.tif", **{"ids": AFTER} | other),
    )
    with pytest.raises(InputError, match=message):
        mmseg_mamba.change(*maps, out=tmp_path / "out")
    assert not list(tmp_path.glob("out/change.*"))


@pytest.mark.parametrize("crs", [CRS, "EPSG:4326"])
def test_districts_count_parts_of_pixels_and_what_was_not_seen(tmp_path, crs):
    ids = np.tile(BEFORE.astype("uint8"), (5, 4))
    ids[:30, :120] = 255
    boxes = [
        (10.5, 10, 50.25, 50),
        (1270, 0, 1290, 10),
        (0, 0, 600, 1200),
        (600, 0, 1280, 1200),
        (5000, 0, 5010, 10),
    ]
    districts = save_polygons(
        tmp_path / "d.gpkg", boxes, crs, name=["=a", "edge", "all", "all", "far"]
    )
    found = mmseg_mamba.areas(
        save_map(tmp_path / "a.tif", ids), by=districts, field="name", out=tmp_path / "a.csv"
    )
    rows = {row["name"]: row for row in table(found.table) if row["class"] == "water"}
    expected = {
        "'=a": (30.25 * 20, 0.5),
        "edge": (0, 0.5),
        "all": ((ids == 1).sum(), 3600 / ids.size),
        "far": (0, 1),
    }
    assert rows.keys() == expected.keys() and found.plot is None
    for name, (pixels, unseen) in expected.items():
        assert float(rows[name]["hectares"]) == pytest.approx(pixels * HECTARES_A_PIXEL, rel=1e-4)
        assert float(rows[name]["unseen_share"]) == pytest.approx(unseen, abs=3e-4)


def test_without_exactextract_the_message_gives_the_cure(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "exactextract", None)
    districts = save_polygons(tmp_path / "d.gpkg", [(0, 0, 9, 9)])
    with pytest.raises(InputError, match="pip install exactextract"):
        mmseg_mamba.areas(
            save_map(tmp_path / "a.tif", BEFORE), by=districts, out=tmp_path / "a.csv"
        )


def test_a_slanted_district_in_coarse_degrees_has_its_true_area(tmp_path):
    grid = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.05, 0, 10, 0, -0.05, 70)}
    shape = shapely.to_wkb([shapely.Polygon([(11, 69), (19, 65), (12, 61)])])
    pyogrio.raw.write(tmp_path / "d.gpkg", shape, [], [], geometry_type="Polygon", crs="EPSG:4326")
    found = mmseg_mamba.areas(
        save_map(tmp_path / "a.tif", np.ones((200, 200)), **grid),
        by=tmp_path / "d.gpkg",
        out=tmp_path / "a.csv",
    )
    assert found.rows[1]["share"] == pytest.approx(1, abs=5e-4)


def test_dated_maps_are_a_series_in_which_a_days_ground_counts_once(tmp_path):
    east = GRID["transform"] * rasterio.Affine.translation(100, 0)
    save_map(tmp_path / "maps/a_20240712T0955_east.tif", AFTER[:, 100:], transform=east)
    save_map(tmp_path / "maps/a_20240712T0955_west.tif", AFTER[:, :150])
    save_map(tmp_path / "maps/z_2023-05-01.tif", BEFORE)
    lake = save_polygons(tmp_path / "lake.shp", [(0, 0, 320, 240)], name=["_$1 湖$"])
    assert (
        run(
            "areas", tmp_path / "maps", "--by", lake, "--field", "name", "--out", tmp_path / "a.csv"
        )
        == 0
    )
    series = {
        r["date"]: float(r["hectares"]) for r in table(tmp_path / "a.csv") if r["class"] == "water"
    }
    assert list(series) == ["2023-05-01", "2024-07-12"] and (tmp_path / "a.png").exists()
    assert list(series.values()) == pytest.approx(
        [8000 * HECTARES_A_PIXEL, 11200 * HECTARES_A_PIXEL]
    )
    with pytest.raises(InputError, match="outside every map"):
        far = save_polygons(tmp_path / "far.shp", [(900, 0, 920, 10)])
        mmseg_mamba.areas(tmp_path / "maps", by=far, out=tmp_path / "b.csv")


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("S2B_MSIL2A_20240712T095549_N0510_R122_T33TWM_20240801T120000", date(2024, 7, 12)),
        ("LC09_L2SP_199026_20240712_20240713_02_T1", date(2024, 7, 12)),
        ("HLS.S30.T33TWM.2024194T095549.v2.0", date(2024, 7, 12)),
        ("2021/lake", date(2021, 1, 1)),
        ("2021-03-04/mosaic", date(2021, 3, 4)),
        ("lake_2021_06", date(2021, 6, 1)),
        ("x/tile_199026", None),
    ],
)
def test_a_maps_date_is_in_its_name(name, day):
    assert date_of(Path(f"/maps/{name}.tif")) == day
