"""Image to mask at 1280x720: `Predictor` beside MMSeg's `inference_model` and ONNX Runtime.

Each argument is the work dir of a finished run. Agreement is with `inference_model`, on that run's
validation images.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from measure import hardware, print_table, time_interleaved

from mmseg_mamba import Predictor  # isort: skip  (MMSeg's APIs import only after it)
from mmseg.apis import inference_model, init_model

from mmseg_mamba.datasets.dataset import open_folders
from mmseg_mamba.evaluation import confusion_matrix, scores
from mmseg_mamba.inference.export import export_onnx
from mmseg_mamba.io.masks import read_mask
from mmseg_mamba.utils.process import quieten_libraries


def prepare(run: Path, device: str, scratch: Path) -> Callable[[], list[str]]:
    """Load and warm the contenders, and return the call that measures them."""
    stock = init_model(str(run / "resolved_config.py"), str(run / "model.pth"), device=device)
    ours = {
        "default": Predictor(run / "model.pth", device),
        "float32": Predictor(run / "model.pth", device, precision="float32"),
    }
    if device == "cpu":
        export_onnx(run / "model.pth", scratch)
        ours["onnx"] = Predictor(scratch)

    def stock_mask(image: np.ndarray) -> np.ndarray:
        return inference_model(stock, image).pred_sem_seg.data[0].cpu().numpy()

    data = stock.cfg.val_dataloader.dataset
    (folder,) = open_folders(data.data_root, data.get("preset"), data.get("legend"))
    samples, classes = folder.samples("val"), ours["default"].classes
    bgr = cv2.resize(cv2.imread(str(samples[0].image)), (1280, 720))
    rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
    calls = {"stock": partial(stock_mask, bgr)} | {k: partial(p, rgb) for k, p in ours.items()}

    same, matrices = np.zeros(len(calls)), np.zeros((len(calls), *[len(classes)] * 2), np.int64)
    for sample in samples:
        image = cv2.imread(str(sample.image))
        masks = [stock_mask(image), *(each(image[..., ::-1]) for each in ours.values())]
        labels = folder.legend.decode(read_mask(sample.mask))
        same += [np.count_nonzero(mask == masks[0]) for mask in masks]
        matrices += [confusion_matrix(labels, mask, len(classes)) for mask in masks]
    ious = np.array(
        [[c["IoU"] or 0 for c in scores(m, classes)["classes"].values()] for m in matrices]
    )

    def measure() -> list[str]:
        times = time_interleaved(calls, device, rounds=9)
        ratio = {name: times["stock"].median / timing.median for name, timing in times.items()}
        exported = ""
        if "onnx" in ours:
            exported = f"{ratio['float32'] / ratio['onnx']:.1f}, {same[3] / same[0]:.3%}"
        return [
            ours["default"].card.training["config"],
            str(times["stock"]),
            f"{times['default']}, {ours['default'].backend.precision}",
            f"{ratio['default']:.1f}, {ratio['float32']:.1f}",
            f"{same[1] / same[0]:.3%}, {np.abs(ious[1] - ious[0]).max():.2f}",
            exported,
        ]

    return measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    quieten_libraries()
    with tempfile.TemporaryDirectory() as scratch:
        measures = [
            prepare(run, arguments.device, Path(scratch, f"{index}.onnx"))
            for index, run in enumerate(arguments.runs)
        ]
    header = [
        "Network",
        "`inference_model` ms",
        "`Predictor` ms",
        "Times as fast: default, float32",
    ]
    header += ["Same pixels, largest IoU change", "ONNX: time over float32's, same pixels"]
    print_table(hardware(arguments.device), header, (measure() for measure in measures))


if __name__ == "__main__":
    main()
