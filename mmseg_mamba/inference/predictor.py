"""Picture in, mask out."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import mmcv
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..compat import usable_device
from ..datasets.image_files import is_tiff
from ..datasets.legend import IGNORED
from ..datasets.pictures import Picture, picture_from_array, read_picture
from ..errors import InputError
from ..geo.rasters import open_raster
from ..model_file import ModelCard, build_network, read_checkpoint, weight_mismatch
from ..models.logits import choose_classes
from ..models.segmentors.multi_view import multi_view_logits, view_logits
from ..ops import choose_backend
from .frozen import Normaliser, freeze
from .intake import Intake
from .scene import SceneOptions, is_georeferenced, open_scene

Source = str | os.PathLike[str] | np.ndarray | Image.Image
Numbers = float | Sequence[float] | None

_NOT_PIXEL_VALUES = ("1", "P", "PA", "LA", "CMYK", "YCbCr", "HSV")  # Pillow's modes


class Predictor:
    """A trained model that reads, sizes and normalises pictures as it did in training.

    Args:
        model: The path of a `model.pth`.
        device: Such as "cpu" or "cuda:1". Default: a GPU if there is one.
        bands: Which of an input's bands the model reads, from 1. Default: as in training.
        scale, offset: Bring other values to the model's, as `value * scale + offset`. One number,
            or one for each band.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        device: str | torch.device | None = None,
        bands: Sequence[int] | None = None,
        scale: Numbers = None,
        offset: Numbers = None,
    ) -> None:
        card, weights = read_checkpoint(Path(model))
        if card is None:
            raise InputError(f"{model} does not describe its network. Use a run's model.pth.")
        if bands is None and card.input.bands_vary:
            raise InputError(
                f"{model} was trained on folders that chose different bands. "
                "Say which to read, with --bands (in Python, bands=)."
            )
        self._set_up(card, weights, model, device)
        numbers = [None if given is None else np.ravel(given).tolist() for given in (scale, offset)]
        self.intake = Intake(card.input, card.input.bands if bands is None else bands, *numbers)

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
        predictor.intake = Intake(card.input, card.input.bands)
        return predictor

    def _set_up(
        self,
        card: ModelCard,
        weights: Mapping[str, Tensor],
        source: object,
        device: str | torch.device | None,
    ) -> None:
        self.card, self.device = card, usable_device(device)
        choose_backend(self.device)
        network = build_network(card.network, source)
        if mismatch := weight_mismatch(network, weights):
            raise InputError(f"{source} does not fit its network: {mismatch}.")
        network.load_state_dict(weights)
        self.network = freeze(network.to(self.device))
        self.normalise = Normaliser(network.data_preprocessor, card.input.band_count, self.device)
        self.threshold: float | None = network.decode_head.threshold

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
        if isinstance(image, str | os.PathLike) and is_tiff(Path(image)):
            with open_raster(Path(image)) as raster:
                is_scene = is_georeferenced(raster)
            if is_scene:
                return self._scene_mask(Path(image))
        return self.segment(self.read(image))

    def _scene_mask(self, path: Path) -> np.ndarray:
        with open_scene(self, path, SceneOptions()) as scene:
            mask = np.empty(scene.raster.shape, np.uint8)
            for top, left, (classes,) in scene.blocks():
                mask[top : top + classes.shape[0], left : left + classes.shape[1]] = classes
        return mask

    def read(self, image: Source) -> Picture:
        """Take the model's bands from a file or an array, refusing pixels on another scale."""
        bands, count = self.intake.bands, self.card.input.band_count
        if isinstance(image, str | os.PathLike):
            return self.intake.convert(read_picture(Path(image), bands, count), image)
        if isinstance(image, Image.Image) and image.mode in _NOT_PIXEL_VALUES:
            image = image.convert("RGB")
        picture = picture_from_array(np.asanyarray(image), "The array", bands, count)
        return self.intake.convert(picture, "The array")

    def network_size(self, height: int, width: int) -> tuple[int, int]:
        """The size at which the network sees a whole picture."""
        rule = self.card.input
        if rule.resize is None:
            return height, width
        if rule.keep_ratio:
            return mmcv.rescale_size((width, height), tuple(rule.resize))[::-1]
        return rule.resize[0], rule.resize[1]

    @torch.inference_mode()
    def segment(self, picture: Picture, tta_scales: Sequence[float] | None = None) -> np.ndarray:
        """The mask of a picture from `read`; with `tta_scales`, averaged over views of it."""
        size = picture.pixels.shape[:2]
        height, width = self.network_size(*size)
        inputs = self.normalise([_resized(picture.pixels, (height, width))])
        if tta_scales is None:
            logits = view_logits(self.network, inputs)
        else:
            logits = multi_view_logits(self.network, inputs, tta_scales)
        channels = (self._enlarged(one, size) for one in logits[..., :height, :width].split(1, 1))
        mask = choose_classes(channels, self.threshold)[0, 0].cpu().numpy()
        if (missing := picture.missing()) is not None:
            mask[missing] = IGNORED
        return mask

    @torch.inference_mode()
    def tile_logits(
        self, tiles: Sequence[np.ndarray], network_size: tuple[int, ...], smoothly: bool
    ) -> Sequence[np.ndarray]:
        """`(channels, H, W)` for equal tiles, each seen whole at `network_size`."""
        if not tiles:
            return []
        inputs = self.normalise([_resized(tile, network_size, smoothly) for tile in tiles])
        logits = self.network.encode_decode(inputs, [{"img_shape": inputs.shape[2:]}] * len(tiles))
        logits = self._enlarged(
            logits[..., : network_size[0], : network_size[1]], tiles[0].shape[:2]
        )
        return list(logits.float().cpu().contiguous().numpy())

    def _enlarged(self, logits: Tensor, size: tuple[int, ...]) -> Tensor:
        if logits.shape[2:] == size:
            return logits
        return F.interpolate(
            logits, size, mode="bilinear", align_corners=self.network.align_corners
        )


def _resized(pixels: np.ndarray, size: tuple[int, ...], smoothly: bool = False) -> np.ndarray:
    """Bilinear, as MMSeg's `Resize` in training; or, `smoothly`, as a coarser sensor would see."""
    if pixels.shape[:2] == size:
        return pixels
    method = cv2.INTER_AREA if smoothly and size[0] < len(pixels) else cv2.INTER_LINEAR
    return np.atleast_3d(cv2.resize(pixels, size[::-1], interpolation=method))
