"""Picture in, mask out."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import mmcv
import numpy as np
import torch
import torch.nn.functional as F
from mmseg.structures import SegDataSample
from PIL import Image
from torch import Tensor

from ..compat import usable_device
from ..datasets.legend import IGNORED
from ..datasets.pictures import Picture, picture_from_array, read_picture
from ..datasets.transforms.loading import swap_red_and_blue
from ..errors import InputError
from ..model_file import ModelCard, build_network, read_checkpoint, weight_mismatch
from ..models.logits import choose_classes
from ..models.segmentors.multi_view import multi_view_logits, view_logits
from ..ops import choose_backend

Source = str | os.PathLike[str] | np.ndarray | Image.Image

_NOT_PIXEL_VALUES = ("1", "P", "PA", "LA", "CMYK", "YCbCr", "HSV")  # Pillow's modes


class Predictor:
    """A trained model that reads, sizes and normalises pictures as it did in training.

    Args:
        model: The path of a `model.pth`.
        device: Such as "cpu" or "cuda:1". Default: a GPU if there is one.
        bands: Which of an input's bands the model reads, from 1. Default: as in training.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        device: str | torch.device | None = None,
        bands: Sequence[int] | None = None,
    ) -> None:
        card, weights = read_checkpoint(Path(model))
        if card is None:
            raise InputError(f"{model} does not describe its network. Use a run's model.pth.")
        self._set_up(card, weights, model, device)
        if bands is not None:
            if len(bands) != card.input.band_count or min(bands) < 1:
                count = card.input.band_count
                raise InputError(f"{model} needs {count} band number(s) from 1, not {list(bands)}.")
            self.bands: list[int] | None = list(bands)
        elif card.input.bands_vary:
            raise InputError(
                f"{model} was trained on folders that chose different bands. "
                "Say which to read, with --bands (in Python, bands=)."
            )

    @classmethod
    def from_card(
        cls,
        card: ModelCard,
        weights: Mapping[str, Tensor],
        source: object,
        device: str | torch.device | None = None,
    ) -> "Predictor":
        predictor = cls.__new__(cls)
        predictor._set_up(card, weights, source, device)
        return predictor

    def _set_up(
        self,
        card: ModelCard,
        weights: Mapping[str, Tensor],
        source: object,
        device: str | torch.device | None,
    ) -> None:
        self.card, self.device = card, usable_device(device)
        self.bands = card.input.bands
        choose_backend(self.device)
        network = build_network(card.network, source)
        if mismatch := weight_mismatch(network, weights):
            raise InputError(f"{source} does not fit its network: {mismatch}.")
        network.load_state_dict(weights)
        self.network = network.to(self.device)

    @property
    def classes(self) -> list[str]:
        """The class names, in id order."""
        return self.card.classes

    @property
    def palette(self) -> list[list[int]]:
        """An RGB colour for each class."""
        return self.card.palette

    def __call__(self, image: Source) -> np.ndarray:
        """`(H, W)` uint8 class ids of a file or an `(H, W, bands)` RGB array; 255 is no data."""
        return self.segment(self.read(image))

    def read(self, image: Source) -> Picture:
        """Take the model's bands from a file or an array, refusing pixels on another scale."""
        rule = self.card.input
        if isinstance(image, str | os.PathLike):
            source, picture = str(image), read_picture(Path(image), self.bands, rule.band_count)
        else:
            source = "The array"
            if isinstance(image, Image.Image) and image.mode in _NOT_PIXEL_VALUES:
                image = image.convert("RGB")
            picture = picture_from_array(np.asanyarray(image), source, self.bands, rule.band_count)
        if picture.pixel_type != rule.pixel_type:
            raise InputError(
                f"{source} has {picture.pixel_type} pixels, but the model was trained on "
                f"{rule.pixel_type} ones. Convert it to the scale of the training images."
            )
        return picture

    @torch.inference_mode()
    def segment(self, picture: Picture, tta_scales: Sequence[float] | None = None) -> np.ndarray:
        """The mask of a picture from `read`; with `tta_scales`, averaged over views of it."""
        network, size = self.network, picture.pixels.shape[:2]
        pixels = self._resized(picture.pixels)
        height, width = pixels.shape[:2]
        # torch warns of read-only arrays, such as Pillow's.
        image = torch.from_numpy(np.require(swap_red_and_blue(pixels), requirements="W"))
        batch = {"inputs": [image.permute(2, 0, 1)], "data_samples": [SegDataSample()]}
        inputs = network.data_preprocessor(batch)["inputs"]
        if tta_scales is None:
            logits = view_logits(network, inputs)
        else:
            logits = multi_view_logits(network, inputs, tta_scales)

        def full_size(channel: Tensor) -> Tensor:
            if (height, width) == size:
                return channel
            return F.interpolate(
                channel, size, mode="bilinear", align_corners=network.align_corners
            )

        channels = map(full_size, logits[..., :height, :width].split(1, 1))
        mask = choose_classes(channels, network.decode_head.threshold)[0, 0].cpu().numpy()
        if (missing := picture.missing()) is not None:
            mask[missing] = IGNORED
        return mask

    def _resized(self, pixels: np.ndarray) -> np.ndarray:
        """With the calls that MMSeg's `Resize` makes, so that validation saw the same pixels."""
        rule = self.card.input
        if rule.resize is None:
            return pixels
        resize = mmcv.imrescale if rule.keep_ratio else mmcv.imresize
        return np.atleast_3d(resize(pixels, (rule.resize[1], rule.resize[0])))
