"""`change`, `areas` and `predict water-index` beside reading their inputs. Linux only.

Give a scene with named bands to repeat. Each run has a process of its own, and is timed after the
imports. The later map is the earlier one moved by a few pixels, and there are 100 districts.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import exactextract  # noqa: F401
import numpy as np
import pyogrio
import rasterio
import scipy.interpolate  # noqa: F401
import shapely
from deliveries import write_deliveries
from measure import hardware, high_water_mark, print_table

import mmseg_mamba
import mmseg_mamba.monitoring.charts


def prepare(folder: Path, example: Path, side: int) -> None:
    write_deliveries(folder, example, side)
    mmseg_mamba.predict("water-index", folder / "product", out=folder / "maps")
    with rasterio.open(folder / "maps/product.tif") as earlier:
        with rasterio.open(folder / "later.tif", "w", **earlier.profile) as later:
            later.write(np.roll(earlier.read(), 7, 2))
            later.update_tags(**earlier.tags())
        box = shapely.box(*earlier.bounds)
    seeds = np.random.default_rng(0).uniform(box.bounds[:2], box.bounds[2:], (100, 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=box))
    districts = shapely.to_wkb(shapely.intersection(cells, box))
    pyogrio.raw.write(
        folder / "by.gpkg", districts, [], [], geometry_type="Polygon", crs="EPSG:32633"
    )


def timed(name: str, folder: Path) -> tuple[float, int, float]:
    """The seconds and the peak memory; and the seconds of only reading the inputs."""
    maps, out = (
        [folder / "maps/product.tif", folder / "later.tif"],
        Path(tempfile.mkdtemp(dir=folder)),
    )
    call, inputs = {
        "predict water-index": (
            lambda: mmseg_mamba.predict("water-index", folder / "product", out=out),
            list(folder.glob("product/*")),
        ),
        "change": (lambda: mmseg_mamba.change(*maps, out=out), maps),
        "change --no-polygons": (lambda: mmseg_mamba.change(*maps, out=out, polygons=False), maps),
        "areas": (lambda: mmseg_mamba.areas(maps, by=folder / "by.gpkg", out=out / "a.csv"), maps),
    }[name]
    start = time.perf_counter()
    call()
    seconds, peak, start = time.perf_counter() - start, high_water_mark(), time.perf_counter()
    for path in inputs:
        with rasterio.open(path) as raster:
            raster.read()
    return seconds, peak, time.perf_counter() - start


def rows(example: Path, sides: list[int]) -> Iterator[list[str]]:
    spawn = multiprocessing.get_context("spawn")
    for side in sides:
        with tempfile.TemporaryDirectory() as scratch:
            prepare(Path(scratch), example, side)
            for name in "predict water-index", "change", "change --no-polygons", "areas":
                with spawn.Pool(1) as pool:
                    seconds, peak, reading = pool.apply(timed, (name, Path(scratch)))
                yield [
                    f"`{name}`",
                    str(side),
                    f"{seconds:.2f}",
                    f"{seconds / reading:.1f}",
                    f"{peak / 1e6:.0f}",
                ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("--sides", type=int, nargs="+", default=(3472, 10_980))
    arguments = parser.parse_args()
    header = ["Command", "Side", "Seconds", "Over reading its input", "Peak MB"]
    print_table(hardware("cpu"), header, list(rows(arguments.scene, arguments.sides)))


if __name__ == "__main__":
    main()
