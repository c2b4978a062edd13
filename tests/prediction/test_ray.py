import os
import subprocess
import sys

import numpy as np
import pytest

from ..scenes import PONDS, photo_of, read_map, save_scene, water_of

pytest.importorskip("ray")

# Imported by each worker. It logs every load of the model, and the first worker to reach the middle
# of a scene kills itself.
SABOTEUR = """
import os
from pathlib import Path

from mmseg_mamba.inference import scene
from mmseg_mamba.prediction import jobs

HERE, blocks, load = Path(__file__).parent, scene.mask_blocks, jobs.Predictor


def logged(*arguments):
    with (HERE / "loads").open("a") as log:
        print(os.getpid(), file=log)
    return load(*arguments)


def fatal(*arguments):
    for number, block in enumerate(blocks(*arguments)):
        if number == 5:
            try:
                (HERE / "killed").mkdir()
                os.kill(os.getpid(), 9)
            except FileExistsError:
                pass
        yield block


jobs.Predictor, scene.mask_blocks = logged, fatal
"""


def test_two_workers_finish_although_one_is_killed(per_pixel, tmp_path):
    waters = [water_of(PONDS[index:]) for index in range(6)]
    for index, water in enumerate(waters):
        save_scene(tmp_path / f"in/{index}.tif", photo_of(water))
    (tmp_path / "in/bad.tif").write_text("not a raster")
    (tmp_path / "saboteur.py").write_text(SABOTEUR)
    words = ["predict", per_pixel, "in", "--out", "out", "--tile", 64, "--import", "saboteur"]
    words += ["--ray", "local", "--workers", 2, "--device", "cpu"]
    result = subprocess.run(
        [sys.executable, "-m", "mmseg_mamba", *map(str, words)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert result.returncode == 1 and "Wrote 6 of 7" in result.stdout, result.stdout + result.stderr
    assert "bad.tif" in result.stderr and (tmp_path / "killed").exists()
    for index, water in enumerate(waters):
        assert np.array_equal(read_map(tmp_path / f"out/{index}.tif"), water)
    loads = (tmp_path / "loads").read_text().split()
    assert 3 <= len(loads) == len(set(loads)) <= 4  # the driver, the workers, a replacement
    assert not list(tmp_path.glob("out/.*.scratch"))
