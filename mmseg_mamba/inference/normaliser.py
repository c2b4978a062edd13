"""Turns images into the tensor that a network takes."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from mmseg.models import SegDataPreProcessor
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from ..input_spec import InputSpec
from ..models.data_preprocessor import BandPreProcessor


def normaliser_for(
    spec: InputSpec, preprocessor: nn.Module, device: torch.device
) -> Callable[[Sequence[np.ndarray]], Tensor]:
    """Our faster normaliser if it is known to do what `preprocessor` does, and else that itself."""
    if type(preprocessor) in (BandPreProcessor, SegDataPreProcessor):
        return Normaliser(spec, device)

    def preprocess(images: Sequence[np.ndarray]) -> Tensor:
        in_mmseg_order = (image[..., ::-1] if spec.band_count == 3 else image for image in images)
        inputs = [torch.from_numpy(image.transpose(2, 0, 1).copy()) for image in in_mmseg_order]
        shapes = dict.fromkeys(("img_shape", "ori_shape"), images[0].shape[:2])
        samples = [SegDataSample(metainfo=shapes) for _ in images]
        return preprocessor({"inputs": inputs, "data_samples": samples}, False)[
            "inputs"
        ].nan_to_num()

    return preprocess


class Normaliser:
    """Does what MMSeg's data preprocessor does in testing, for RGB arrays and channels-last."""

    def __init__(self, spec: InputSpec, device: torch.device) -> None:
        self.spec = spec
        mean, std = (0, 1) if spec.mean is None else (spec.mean, spec.std)
        self.mean, self.std = (
            torch.tensor(values, dtype=torch.float32, device=device)
            .flatten()
            .expand(spec.band_count)
            for values in (mean, std)
        )

    def __call__(self, images: Sequence[np.ndarray]) -> Tensor:
        # They travel as they are, which for 8 bits is a quarter of the bytes.
        dtype = torch.uint8 if all(each.dtype == np.uint8 for each in images) else torch.float32
        shape, on_gpu = (len(images), *images[0].shape), self.mean.is_cuda
        pixels = torch.empty(shape, dtype=dtype, pin_memory=on_gpu)
        for row, image in zip(pixels, images, strict=True):  # torch copies on all its threads
            row.copy_(torch.from_numpy(np.require(image, requirements=["C", "W"])))
        return self.normalise(pixels.to(self.mean.device, non_blocking=on_gpu))

    def normalise(self, pixels: Tensor) -> Tensor:
        """`(N, bands, H, W)` from `(N, H, W, bands)`, padded if the network needs that."""
        _, height, width, _ = pixels.shape
        # Row by row: torch does not vectorise over a last axis of three.
        rows = (pixels.flip(3) if self.spec.bgr else pixels).flatten(2).to(torch.float32, copy=True)
        inputs = rows.sub_(self.mean.repeat(width)).div_(self.std.repeat(width)).view(pixels.shape)
        if pixels.is_floating_point():
            inputs = torch.where(inputs.isnan(), 0.0, inputs)
        divisor, least = self.spec.size_divisor, self.spec.min_size
        down, right = (
            max(-height % divisor, least[0] - height),
            max(-width % divisor, least[1] - width),
        )
        if down or right:
            inputs = F.pad(inputs, (0, 0, 0, right, 0, down), value=self.spec.pad_value)
        return inputs.permute(0, 3, 1, 2)
