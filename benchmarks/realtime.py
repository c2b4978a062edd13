"""Image to mask at a camera's own size: LDMNet beside DDRNet-23-slim and PIDNet-S, untrained."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
import torch
from measure import hardware, print_table, time_interleaved

from mmseg_mamba import Predictor  # isort: skip  (MMSeg's APIs import only after it)
from mmseg.apis import inference_model, init_model

from mmseg_mamba.compat import native_half_types
from mmseg_mamba.config.load import load_config
from mmseg_mamba.testing.benchmark import untrained
from mmseg_mamba.utils.process import quieten_libraries

OURS = {"ldmnet-t": "quick/ldmnet", "ldmnet-s": "ldmnet/ldmnet-s_1xb2-300k_mastr1325-512x512"}
PEERS = {"DDRNet-23-slim": "quick/ddrnet", "PIDNet-S": "quick/pidnet"}
SIZES = (720, 1280), (1024, 2048)
_OPTIONS = {
    "model.data_preprocessor.mean": [128, 128, 128],
    "model.data_preprocessor.std": [64, 64, 64],
    "model.decode_head.num_classes": 3,
    "model.test_cfg.mode": "whole",
}
# As the quick recipes run a model that was trained on crops.
_TILES = {"model.test_cfg": {"mode": "slide", "crop_size": (256, 256), "stride": (192, 192)}}


def contenders(
    name: str, device: str, in_tiles: bool = False
) -> dict[str, Callable[[np.ndarray], object]]:
    config = load_config(name, _OPTIONS | (_TILES if in_tiles else {}))
    precisions = ["float32", *native_half_types(torch.device(device))[:1]]
    fast = {p: Predictor.from_card(*untrained(config), name, device, p) for p in precisions}
    config.test_pipeline = [{"type": "LoadImageFromFile"}, {"type": "PackSegInputs"}]
    stock = init_model(config, device=device)
    return {
        "stock": lambda image: inference_model(stock, image).pred_sem_seg.data[0].cpu().numpy()
    } | fast


def rows(field: dict[str, dict[str, Callable]], device: str, rounds: int) -> Iterator[list[str]]:
    for size in SIZES:
        # Smooth, so that the masks have regions, as those of a trained network do.
        blobs = np.random.default_rng(0).integers(256, size=(9, 16, 3), dtype=np.uint8)
        image = cv2.resize(blobs, size[::-1], interpolation=cv2.INTER_CUBIC)
        calls = {
            (name, way): partial(call, image)
            for name, ways in field.items()
            for way, call in ways.items()
        }
        for call in calls.values():
            for _ in range(4 if device == "cuda" else 1):
                call()
        times = time_interleaved(calls, device, rounds)
        best_peer = min(times[name, "stock"].median for name in PEERS)
        for name, ways in field.items():
            own = [times[name, way] for way in ways]
            ratios = ", ".join(f"{best_peer / timing.median:.1f}" for timing in own[1:])
            fps = f"{1 / min(own).median:.0f}"
            yield [f"{size[1]}x{size[0]}", name, *map(str, own), ratios, fps]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    quieten_libraries()
    device = arguments.device
    field = {name: contenders(config, device) for name, config in (OURS | PEERS).items()}
    field["ldmnet-t, in tiles"] = contenders(OURS["ldmnet-t"], device, in_tiles=True)
    fast = [f"`Predictor` ms, {way}" for way in list(field["ldmnet-t"])[1:]]
    header = ["Size", "Network", "`inference_model` ms", *fast]
    header += ["Times as fast as the faster peer's `inference_model`", "FPS"]
    print_table(hardware(device), header, rows(field, device, arguments.rounds))


if __name__ == "__main__":
    main()
