"""Image to mask: the `auto` networks beside segmentation_models.pytorch's U-Net in ONNX Runtime.

All run untrained, with two classes, on an 8-bit image at the network's own size.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch
from measure import hardware, print_table, rounds_argument, time_interleaved

from mmseg_mamba import Predictor
from mmseg_mamba.compat import native_half_types
from mmseg_mamba.config.load import load_config
from mmseg_mamba.inference.backends.onnx import open_session
from mmseg_mamba.testing.benchmark import untrained
from mmseg_mamba.utils.process import quieten_libraries, use_huge_pages

OURS = ("auto/small", "auto/small-no-scan", "auto/small-attention", "auto/large")
SIZES = (256, 256), (352, 480), (1024, 2048)


def peer(size: tuple[int, int]) -> Callable[[np.ndarray], np.ndarray]:
    network = smp.create_model("unet", "resnet18", None, classes=2).eval()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "unet.onnx")
        example = (torch.zeros(1, 3, *size),)
        torch.onnx.export(network, example, path, input_names=["x"], verbose=False)
        session = open_session(path)

    def segment(image: np.ndarray) -> np.ndarray:
        (logits,) = session.run(None, {"x": image.transpose(2, 0, 1)[None] / np.float32(255)})
        return logits[0, 1] > logits[0, 0]

    return segment


def main() -> None:
    rounds = rounds_argument(__doc__, 7)
    quieten_libraries()
    use_huge_pages()
    precisions = ["float32", *native_half_types(torch.device("cpu"))]
    ours = {
        (name, precision): Predictor.from_card(
            *untrained(load_config(name)), name, "cpu", precision
        )
        for name in OURS
        for precision in precisions
    }
    rows = []
    for size in SIZES:
        image = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
        calls = {key: partial(call, image) for key, call in {"peer": peer(size), **ours}.items()}
        times = time_interleaved(calls, "cpu", rounds)
        for name in OURS:
            own = [times[name, precision] for precision in precisions]
            ratios = ", ".join(f"{times['peer'].median / timing.median:.1f}" for timing in own)
            rows.append([f"{size[1]}x{size[0]}", name, str(times["peer"]), *map(str, own), ratios])
    header = ["Size", "Network", "U-Net ms", *(f"{p} ms" for p in precisions), "Times as fast"]
    print_table(hardware("cpu"), header, rows)


if __name__ == "__main__":
    main()
