"""Trains a tiny model in the current format: `python -m tests.stored.make`.

The files stand for users' models, so those of a released format are never made again.
"""

import shutil
import tempfile
from pathlib import Path

from PIL import Image

from mmseg_mamba import Predictor, tile, train
from mmseg_mamba.model_file import FORMAT_VERSION

from ..deliveries import BANDS, encoded, ground, write

TINY = {
    "model.backbone.widths": (8, 8, 8),
    "model.backbone.multi_scale_levels": (2,),
    "model.neck.in_channels": (8, 8, 8),
    "model.neck.fusion.depth": 1,
    "model.decode_head.in_channels": (8, 8, 8),
    "train_cfg.max_iters": 300,
    "optim_wrapper.optimizer.lr": 0.01,
}


def make(folder, scratch):
    """It learns from Sentinel-2's bands, and is shown Landsat's in another order."""
    folder.mkdir()
    values, water = ground()
    scene = write(scratch / "a.tif", encoded(values, "reflectance"), BANDS, "reflectance")
    labels = write(scratch / "labels.tif", water.astype("uint8")[None])
    tile(scene, labels=labels, classes=["land", "water"], size=16, out=scratch / "data")
    run = train(
        "quick/hymambanet", data=scratch / "data", work_dir=scratch / "run", cfg_options=TINY
    )
    model = shutil.copy(run.model, folder / "hymambanet.pth")
    names = [f"SR_B{number}" for number in range(7, 1, -1)]
    other = write(folder / "scene.tif", encoded(ground(1)[0], "landsat")[::-1], names, "landsat")
    Image.fromarray(Predictor(model, "cpu", precision="float32")(other)).save(
        folder / "hymambanet.png"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(__file__).with_name(f"format_{FORMAT_VERSION}"), Path(scratch))
