"""Turns images into the tensor that a network takes."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from mmseg.models import SegDataPreProcessor
from torch import Tensor, nn

from ..input_spec import InputSpec
from ..models.data_preprocessor import BandPreProcessor
from ..utils.errors import InputError


def preprocessor_spec(spec: InputSpec, preprocessor: nn.Module) -> InputSpec:
    """`spec`, corrected for a preprocessor class of the user's, which may have its own defaults."""
    if type(preprocessor) in (BandPreProcessor, SegDataPreProcessor):
        return spec
    if not isinstance(preprocessor, SegDataPreProcessor):
        raise InputError(f"{type(preprocessor).__name__} is not a preprocessor that we can run.")
    settings = {name: values.flatten().tolist() for name, values in preprocessor.named_buffers()}
    settings.update(
        bgr_to_rgb=preprocessor.channel_conversion,
        test_cfg=preprocessor.test_cfg,
        pad_val=preprocessor.pad_val,
    )
    network = {"data_preprocessor": settings, "test_cfg": spec.mmseg_test_cfg(None)}
    return spec.with_mmseg_settings(network)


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
