"""Trains a tiny model of each network on generated pictures: `python -m tests.stored.make`.

The files stand for users' models, so those of a released format are never made again.
"""

import shutil
import tempfile
from pathlib import Path

from PIL import Image

from mmseg_mamba import Predictor, train
from mmseg_mamba.datasets.demo import write_generated_dataset
from mmseg_mamba.model_file import FORMAT_VERSION

from ..helpers import WATER_YAML

TINY = {
    "hymambanet": {
        "backbone.widths": (8, 8, 8),
        "backbone.multi_scale_levels": (2,),
        "neck.in_channels": (8, 8, 8),
        "neck.fusion.depth": 1,
        "decode_head.in_channels": (8, 8, 8),
    },
    "ldmnet": {
        "backbone.channels": 2,
        "backbone.depth": 1,
        "neck.in_channels": (8, 32, 32),
        "neck.scan.mixer.headdim": 4,
        "decode_head.in_channels": 8,
        "decode_head.channels": 8,
        "auxiliary_head.in_channels": 4,
        "auxiliary_head.channels": 4,
    },
    "hybridseg": {
        "backbone.backbone.widths": (8, 8, 8),
        "backbone.backbone.depths": (1, 1, 1),
        "neck.in_channels": (8, 8, 8),
        "neck.channels": 8,
        "decode_head.in_channels": (8, 8, 8),
        "auxiliary_head.in_channels": (8, 8, 8),
    },
    "mobilenetv2": {
        "backbone.widen_factor": 0.05,
        "decode_head.in_channels": (8, 8, 8, 8, 16),
    },
}
TILED = ("hybridseg", "mobilenetv2")  # the others resize


def make(folder, scratch):
    folder.mkdir()
    resized, native = scratch / "resized", scratch / "native"
    write_generated_dataset(resized, {"train": 48, "val": 4, "test": 1}, 64)
    shutil.copytree(resized, native)
    (native / "dataset.yaml").write_text(WATER_YAML)
    (resized / "dataset.yaml").write_text(WATER_YAML + "resize: [128, 160]")
    picture = folder / "picture.png"
    Image.open(min(resized.glob("images/test/*"))).crop((0, 16, 128, 112)).save(picture)
    for name, sizes in TINY.items():
        options = {f"model.{key}": value for key, value in sizes.items()} | {
            "train_cfg.max_iters": 300,
            "optim_wrapper.optimizer.lr": 0.01,
            "train_dataloader.dataset.pipeline.2.crop_size": (64, 64),
        }
        data = native if name in TILED else resized
        train(f"quick/{name}", data=data, work_dir=scratch / name, cfg_options=options)
        model = shutil.copy(scratch / name / "model.pth", folder / f"{name}.pth")
        mask = Predictor(model, "cpu", precision="float32")(picture)
        Image.fromarray(mask).save(folder / f"{name}.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(__file__).with_name(f"format_{FORMAT_VERSION}"), Path(scratch))
