"""`predict` on one six-band scene as a GeoTIFF, as band files and as a VRT. Linux only.

Give a `model.pth` of six bands, and such a scene to repeat. Each run has a process of its own, and
is timed once its model is loaded. Two of the band files, and their SCL, have half the resolution.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from measure import hardware, high_water_mark, print_table

from mmseg_mamba.prediction.jobs import PredictorOptions, run_job
from mmseg_mamba.prediction.outputs import Job, OutputOptions
from mmseg_mamba.utils.process import quieten_libraries, use_huge_pages


def write(path: Path, bands: np.ndarray, metres: int = 10) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, "EPSG:32633",
        rasterio.Affine(metres, 0, 5e5, 0, -metres, 5e6), bands.dtype, tiled=True,
        compress="deflate", zlevel=1,
    ) as raster:  # fmt: skip
        raster.write(bands)


def write_deliveries(folder: Path, example: Path, side: int) -> dict[str, Path]:
    with rasterio.open(example) as raster:
        bands, names = raster.read(), raster.descriptions
    bands = np.pad(bands, [(0, 0), *((0, max(side - n, 0)) for n in bands.shape[1:])], "symmetric")
    bands = bands[:, :side, :side]
    write(folder / "stack.tif", bands)
    rasterio.shutil.copy(folder / "stack.tif", folder / "stack.vrt", driver="VRT")
    for index, name in enumerate(names):
        step = 1 if index < 4 else 2
        write(folder / f"product/{name}.tif", bands[index : index + 1, ::step, ::step], 10 * step)
    write(folder / "product/SCL.tif", np.full_like(bands[:1, ::2, ::2], 4, np.uint8), 20)
    return {
        "GeoTIFF": folder / "stack.tif",
        "Band files": folder / "product",
        "VRT": folder / "stack.vrt",
    }


def mapped(model_path: Path, scene: Path) -> tuple[float, int]:
    quieten_libraries()
    use_huge_pages()  # as the command does
    model = PredictorOptions(model_path, "cpu")
    model.load()
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        outcome = run_job(Job(scene, Path(out, "map"), True), model, OutputOptions())
        assert outcome.error is None, outcome.error
        return time.perf_counter() - start, high_water_mark()


def rows(model: Path, example: Path, side: int, rounds: int) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as scratch:
        scenes = write_deliveries(Path(scratch), example, side)
        runs: dict[str, list[tuple[float, int]]] = {name: [] for name in scenes}
        for name in [*scenes] * rounds:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                runs[name].append(pool.apply(mapped, (model, scenes[name])))
    medians = {name: list(map(statistics.median, zip(*runs[name], strict=True))) for name in runs}
    return [
        [
            str(side),
            name,
            f"{seconds:.1f}",
            f"{seconds / medians['GeoTIFF'][0]:.2f}",
            f"{peak / 1e6:.0f}",
        ]
        for name, (seconds, peak) in medians.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("scene", type=Path)
    parser.add_argument("--sides", type=int, nargs="+", default=(2000, 6320))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print_table(
        hardware("cpu"),
        ["Side", "Delivered as", "Seconds", "Over the GeoTIFF's", "Peak MB"],
        (
            row
            for side in arguments.sides
            for row in rows(arguments.model, arguments.scene, side, arguments.rounds)
        ),
    )


if __name__ == "__main__":
    main()
