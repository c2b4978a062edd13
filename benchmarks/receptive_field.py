"""Draws each trained network's effective receptive field, with its scan's memory and without.

The field is the size of the gradient of the central logits with respect to each input pixel,
averaged over some images. Without memory, every state is made to decay at once.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from mmseg_mamba.geo.bands import BandRequest
from mmseg_mamba.inference.normaliser import Normaliser
from mmseg_mamba.io.image_files import list_images
from mmseg_mamba.io.images import read_image
from mmseg_mamba.model_file import read_model
from mmseg_mamba.utils.process import quieten_libraries

FAR = 192  # pixels from the centre, along either axis


def receptive_field(model: Path, images: list[np.ndarray], with_memory: bool) -> np.ndarray:
    card, weights = read_model(model)
    if not with_memory:
        weights = {k: v + 20 if k.endswith("A_log") else v for k, v in weights.items()}
    network = card.build(model).requires_grad_(False)
    network.load_state_dict(weights)
    normalise, total = Normaliser(card.input, torch.device("cpu")), 0
    for image in images:
        inputs = normalise([image]).requires_grad_()
        logits = network.encode_decode(inputs, [{"img_shape": inputs.shape[2:]}])
        centre = logits[0, :, logits.shape[2] // 2, logits.shape[3] // 2]
        # The margin between the classes, which is all that decides the mask.
        margin = centre[0] if len(centre) == 1 else centre.max() - centre.min()
        field = torch.autograd.grad(margin, inputs)[0].abs().sum((0, 1))
        total = total + field / field.sum()
    return np.asarray(total) / len(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder")
    parser.add_argument("models", type=Path, nargs="+", help="model.pth files")
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--out", type=Path, default=Path("receptive-fields.png"))
    arguments = parser.parse_args()
    quieten_libraries()
    paths, side = list_images(arguments.images), arguments.size
    images = [
        cv2.resize(read_image(path, BandRequest(band_count=3)).pixels, (side, side))
        for path in paths[:: max(len(paths) // 16, 1)][:16]
    ]
    is_far = np.abs(np.indices((side, side)) - side // 2).max(0) > FAR
    figure = Figure((2.3 * len(arguments.models) + 0.9, 4.9), layout="constrained")
    grid = figure.subplots(2, len(arguments.models), squeeze=False)
    for column, model in zip(grid.T, arguments.models, strict=True):
        name = read_model(model)[0].training["config"]
        for axes, with_memory in zip(column, (True, False), strict=True):
            field = receptive_field(model, images, with_memory)
            drawn = axes.imshow((field / field.max()).clip(1e-5), norm=LogNorm(1e-5, 1))
            label = name if with_memory else f"{name}, no memory"
            axes.set(title=label, xlabel=f"{field[is_far].sum():.1%} far", xticks=[], yticks=[])
            axes.title.set(fontsize=10, parse_math=False)
            print(f"{label}: {field[is_far].sum():.2%} lies over {FAR} pixels from the centre")
    figure.colorbar(drawn, ax=grid, label="Share of the peak", shrink=0.7)
    figure.savefig(arguments.out, dpi=90)


if __name__ == "__main__":
    main()
