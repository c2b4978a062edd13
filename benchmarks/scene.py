"""A 10,080 x 10,080 scene: `mmseg-mamba predict` beside MMSeg's sliding window.

Give the work dir of a run on 8-bit RGB at native scale, and an image to repeat over the scene.
Each contender runs once in a process of its own, timed from after its model is loaded. Linux only.
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
from measure import hardware, high_water_mark
from torch import Tensor

from mmseg_mamba.utils.process import quieten_libraries, use_huge_pages  # isort: skip
from mmseg.apis import inference_model, init_model

from mmseg_mamba.inference.scene import SceneOptions
from mmseg_mamba.io.images import read_image
from mmseg_mamba.model_file import read_model
from mmseg_mamba.prediction.jobs import PredictorOptions, run_job
from mmseg_mamba.prediction.outputs import Job, OutputOptions

TILE, STRIDE = 512, 384


def write_scene(path: Path, image: Path, side: int) -> Path:
    pixels = read_image(image).pixels
    pixels = np.pad(
        pixels, [(0, max(side - own, 0)) for own in pixels.shape[:2]] + [(0, 0)], "symmetric"
    )
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 5e5, 0, -0.5, 5e6)}
    with rasterio.open(path, "w", "GTiff", side, side, 3, dtype="uint8", tiled=True, **grid) as out:
        out.write(pixels[:side, :side].transpose(2, 0, 1))
    return path


def ours(run: Path, scene: Path, precision: str) -> tuple[float, int, str, str]:
    """From the file to a Cloud-Optimised GeoTIFF and its hectares."""
    quieten_libraries()
    use_huge_pages()  # as the command does
    model = PredictorOptions(run / "model.pth", "cpu", precision=precision)
    backend, job = (
        model.load().backend,
        Job(scene, scene.with_name(f"{scene.stem}_{precision}"), True),
    )
    network, in_network = backend.run, []

    def timed(tiles: Tensor) -> Tensor:
        began, logits = time.perf_counter(), network(tiles)
        in_network.append(time.perf_counter() - began)
        return logits

    backend.run = timed
    start = time.perf_counter()
    outcome = run_job(job, model, OutputOptions(scene=SceneOptions(TILE, STRIDE)))
    assert outcome.error is None, outcome.error
    seconds = time.perf_counter() - start
    return seconds, high_water_mark(), backend.precision, f"{seconds / sum(in_network) - 1:.0%}"


def stock(run: Path, scene: Path, precision: str) -> tuple[float, int, str, str]:
    """From the file to a mask in memory."""
    quieten_libraries()
    sliding = {"mode": "slide", "crop_size": (TILE, TILE), "stride": (STRIDE, STRIDE)}
    options = {"model.type": "EncoderDecoder", "model.test_cfg": sliding}
    model = init_model(str(run / "resolved_config.py"), str(run / "model.pth"), "cpu", options)
    start = time.perf_counter()
    inference_model(model, str(scene))
    return time.perf_counter() - start, high_water_mark(), precision, ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--side", type=int, default=10_080)
    arguments = parser.parse_args()
    if read_model(arguments.run / "model.pth")[0].input.resize is not None:
        parser.error("this model resizes its pictures, so MMSeg would shrink the whole scene")
    print(f"{hardware('cpu')}; tile {TILE}, stride {STRIDE}")
    print("| | Side | Type | Seconds | Peak MB | Beyond the network |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        sides = round(arguments.side / 10**0.5), arguments.side
        small, large = (write_scene(Path(scratch, f"{n}.tif"), arguments.picture, n) for n in sides)
        for name, contender, scene, precision in [
            ("`predict`", ours, small, "auto"),
            ("`predict`", ours, large, "auto"),
            ("`predict --precision float32`", ours, large, "float32"),
            ("MMSeg's slide mode", stock, large, "float32"),
        ]:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, peak, used, beyond = pool.apply(
                    contender, (arguments.run, scene, precision)
                )
            print(
                f"| {name} | {scene.stem} | {used} | {seconds:.1f} | {peak / 1e6:.0f} | {beyond} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
