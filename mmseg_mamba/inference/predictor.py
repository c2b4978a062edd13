"""Picture in, mask out."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import mmcv
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..compat import usable_device
from ..datasets.image_files import is_tiff
from ..datasets.legend import IGNORED
from ..datasets.pictures import Picture, picture_from_array, read_picture
from ..errors import InputError
from ..geo.rasters import open_raster
from ..model_file import ModelCard, read_model
from ..models.logits import choose_classes, logit_limit
from ..models.parts import resize_to
from ..models.segmentors.multi_view import multi_view_logits
from ..models.segmentors.tiled import padded_forward, tiled_logits
from .engine import Engine, TorchEngine, load_network
from .intake import Intake
from .onnx_engine import OnnxEngine
from .scene import SceneOptions, is_georeferenced, open_scene

Source = str | os.PathLike[str] | np.ndarray | Image.Image
Numbers = float | Sequence[float] | None

_NOT_PIXEL_VALUES = ("1", "P", "PA", "LA", "CMYK", "YCbCr", "HSV")  # Pillow's modes


class Predictor:
    """A trained model that reads, sizes and normalises pictures as it did in training.

    Args:
        model: The path of a `model.pth`, or of an exported `.onnx` file.
        device: Such as "cpu" or "cuda:1". Default: a GPU if there is one.
        bands: Which of an input's bands the model reads, from 1. Default: as in training.
        scale, offset: Bring other values to the model's, as `value * scale + offset`. One number,
            or one for each band.
        precision: "float32", "float16" or "bfloat16". "auto" takes a half type if the hardware
            has it and training found that it gives this model's masks.
    """

    engine: Engine

    def __init__(
        self,
        model: str | os.PathLike[str],
        device: str | torch.device | None = None,
        bands: Sequence[int] | None = None,
        scale: Numbers = None,
        offset: Numbers = None,
        precision: str = "auto",
    ) -> None:
        if Path(model).suffix.lower() == ".onnx":
            self.engine = exported = OnnxEngine(Path(model), device, precision)
            self.card = exported.card
        else:
            self.card, weights = read_model(Path(model))
            network = load_network(self.card, weights, model)
            self.engine = TorchEngine(self.card, network, usable_device(device), precision)
        rule = self.card.input
        if bands is None and rule.bands_vary:
            raise InputError(
                f"{model} was trained on folders that chose different bands. "
                "Say which to read, with --bands (in Python, bands=)."
            )
        numbers = [None if given is None else np.ravel(given).tolist() for given in (scale, offset)]
        self.intake = Intake(rule, rule.bands if bands is None else bands, *numbers)

    @classmethod
    def from_card(
        cls,
        card: ModelCard,
        weights: Mapping[str, Tensor],
        source: object,
        device: str | torch.device | None = None,
        precision: str = "auto",
    ) -> "Predictor":
        predictor, network = cls.__new__(cls), load_network(card, weights, source)
        predictor.card, predictor.intake = card, Intake(card.input, card.input.bands)
        predictor.engine = TorchEngine(card, network, usable_device(device), precision)
        return predictor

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

    def read(self, image: Source, name: str = "The array") -> Picture:
        """Take the model's bands from a file or an array, refusing pixels on another scale."""
        bands, count = self.intake.bands, self.card.input.band_count
        if isinstance(image, str | os.PathLike):
            return self.intake.convert(read_picture(Path(image), bands, count), image)
        if isinstance(image, Image.Image) and image.mode in _NOT_PIXEL_VALUES:
            image = image.convert("RGB")
        picture = picture_from_array(np.asanyarray(image), name, bands, count)
        return self.intake.convert(picture, name)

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
        engine, size = self.engine, picture.pixels.shape[:2]
        height, width = self.network_size(*size)
        inputs = engine.prepare([_resized(picture.pixels, (height, width))])
        if tta_scales is not None:
            logits = multi_view_logits(self._logits, inputs, tta_scales)[..., :height, :width]
        elif self.card.tiling is None and inputs.shape[2:] == (height, width) == size:
            logits = engine.coarse(inputs)
        else:
            logits = self._logits(inputs)[..., :height, :width]
        if logits.is_cpu and logits.shape[2:] != size:
            from ..ops.enlarged_argmax import enlarged_argmax

            limit = logit_limit(engine.threshold)
            mask = enlarged_argmax(logits[0], size, engine.align_corners, limit)
        else:
            channels = (resize_to(one, size, engine.align_corners) for one in logits.split(1, 1))
            mask = choose_classes(channels, engine.threshold)[0, 0].cpu().numpy()
        if (missing := picture.missing()) is not None:
            mask[missing] = IGNORED
        return mask

    def _logits(self, inputs: Tensor) -> Tensor:
        if (tiling := self.card.tiling) is None:
            return self.engine(inputs)
        return tiled_logits(self.engine, inputs, *tiling, self.engine.blank)

    @torch.inference_mode()
    def tile_logits(
        self,
        tiles: Sequence[np.ndarray],
        size: tuple[int, ...],
        smoothly: bool,
        least: Sequence[int],
    ) -> Sequence[np.ndarray]:
        """`(channels, H, W)` for equal tiles, each seen whole at `size`, padded to `least`."""
        if not tiles:
            return []
        inputs = self.engine.prepare([_resized(tile, size, smoothly) for tile in tiles])
        logits = padded_forward(self.engine, inputs, least, self.engine.blank)
        logits = logits[..., : size[0], : size[1]]
        logits = resize_to(logits, tiles[0].shape[:2], self.engine.align_corners)
        return list(logits.cpu().contiguous().numpy())


def _resized(pixels: np.ndarray, size: tuple[int, ...], smoothly: bool = False) -> np.ndarray:
    """Bilinear, as MMSeg's `Resize` in training; or, `smoothly`, as a coarser sensor would see."""
    if pixels.shape[:2] == size:
        return pixels
    method = cv2.INTER_AREA if smoothly and size[0] < len(pixels) else cv2.INTER_LINEAR
    return np.atleast_3d(cv2.resize(pixels, size[::-1], interpolation=method))
