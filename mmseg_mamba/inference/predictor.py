"""`Predictor`: takes an image or a scene, and returns its mask."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from ..compat import usable_device
from ..geo.bands import Band, parse_bands
from ..geo.missing import parse_nodata
from ..geo.open_rasters import is_open_raster, source_of
from ..io.image_files import is_scene
from ..io.images import LoadedImage, image_from_array, read_image
from ..model_file import ModelCard, read_model
from ..utils.errors import InputError, warn_of
from .backends.base import InferenceBackend
from .backends.onnx import OnnxBackend
from .backends.torch import TorchBackend
from .input_adapter import InputAdapter
from .scene import Scene, SceneOptions, open_scene
from .streaming import Block, mask_blocks
from .tile_plan import plan_tiles, plan_whole
from .water_index import WATER_INDEX

Source = str | os.PathLike[str] | np.ndarray | Image.Image
Numbers = float | Sequence[float] | None

_NOT_PIXEL_VALUES = ("1", "P", "PA", "LA", "CMYK", "YCbCr", "HSV")  # Pillow's modes


class Predictor:
    """A trained model that reads, sizes and normalises images as it did in training.

    Args:
        model: The path of a `model.pth`, or of an exported `.onnx` file.
        device: Such as "cpu" or "cuda:1". Default: a GPU if there is one.
        bands: Which of an input's bands the model reads, by name or from 1, if not its own.
        scale, offset: Bring other values to the model's, as `value * scale + offset`. One number,
            or one for each band. They take the place of a file's own tags.
        precision: "float32", "float16" or "bfloat16". "auto" takes a half type if the hardware
            has it and training found that it gives this model's masks.
        optimize: False runs the network exactly as it was built, in place of the fast path.
        nodata: The value of missing pixels, in place of a file's own or of a fill; or "none".
    """

    backend: InferenceBackend
    _has_warned_of_arrays = False

    def __init__(
        self,
        model: str | os.PathLike[str],
        device: str | torch.device | None = None,
        bands: Sequence[Band] | None = None,
        scale: Numbers = None,
        offset: Numbers = None,
        precision: str = "auto",
        optimize: bool = True,
        nodata: float | str | None = None,
    ) -> None:
        if str(model) == WATER_INDEX:
            raise InputError(f"{model} is no model: use predict({WATER_INDEX!r}, scenes, out=...).")
        if Path(model).suffix.lower() == ".onnx":
            self.backend = exported = OnnxBackend(Path(model), device, precision)
            self.card = exported.card
        else:
            self.card, weights = read_model(Path(model))
            device = usable_device(device)
            self.backend = TorchBackend(self.card, weights, model, device, precision, optimize)
        spec = self.card.input
        if bands is None and spec.bands_vary and not spec.band_names:
            raise InputError(
                f"{model} was trained on folders that chose different bands. "
                "Say which to read, with --bands (in Python, bands=)."
            )
        scales, offsets = [
            None if given is None else np.ravel(given).tolist() for given in (scale, offset)
        ]
        self.adapter = InputAdapter(spec, parse_bands(bands), scales, offsets, parse_nodata(nodata))

    @classmethod
    def from_card(
        cls,
        card: ModelCard,
        weights: Mapping[str, Tensor],
        source: object,
        device: str | torch.device | None = None,
        precision: str = "auto",
        optimize: bool = True,
    ) -> "Predictor":
        predictor, device = cls.__new__(cls), usable_device(device)
        predictor.card, predictor.adapter = card, InputAdapter(card.input)
        predictor.backend = TorchBackend(card, weights, source, device, precision, optimize)
        return predictor

    @property
    def classes(self) -> list[str]:
        """The class names, in id order."""
        return self.card.classes

    @property
    def palette(self) -> list[list[int]]:
        """An RGB colour for each class."""
        return self.card.palette

    def __call__(self, image: Source, name: str = "The array") -> np.ndarray:
        """`(H, W)` uint8 class ids of a path or an `(H, W, bands)` RGB array; 255 is no data.

        An open rasterio dataset or an xarray `DataArray` is read as its file would be.
        """
        if isinstance(image, str | os.PathLike) and is_scene(Path(image)):
            with self.open_scene(Path(image), SceneOptions()) as scene:
                return _map_of(scene)
        if is_open_raster(image):
            with source_of(image, self.adapter.request) as source:
                return _map_of(Scene(self.backend, self.adapter, source, SceneOptions()))
        loaded = self.read(image, name)
        if isinstance(image, str | os.PathLike):
            warn_of(image, self.adapter.warnings(loaded))
        elif not self._has_warned_of_arrays:  # once, since they may be the frames of a video
            unusual = self.adapter.warnings(loaded)
            self._has_warned_of_arrays = bool(unusual)
            warn_of(name, unusual)
        return self.segment(loaded)

    def open_scene(self, path: Path, options: SceneOptions) -> AbstractContextManager[Scene]:
        make = partial(Scene, self.backend, self.adapter)
        return open_scene(path, self.adapter.request, options, make)

    def read(self, image: Source, name: str = "The array") -> LoadedImage:
        """Take the model's bands from a file or an array, refusing pixels on another scale."""
        request = self.adapter.request
        if isinstance(image, str | os.PathLike):
            return self.adapter.convert(read_image(Path(image), request), image)
        if isinstance(image, Image.Image):
            image = ImageOps.exif_transpose(image)
            image = image.convert("RGB") if image.mode in _NOT_PIXEL_VALUES else image
        return self.adapter.convert(image_from_array(np.asanyarray(image), name, request), name)

    def segment(self, image: LoadedImage, tta_scales: Sequence[float] | None = None) -> np.ndarray:
        """The mask of an image from `read`; with `tta_scales`, averaged over views of it."""
        spec, shape = self.card.input, image.pixels.shape[:2]
        # Each view of a model at native scale is tiled afresh, after it has been scaled.
        views_are_tiled = tta_scales is not None and spec.resize is None
        plan = plan_whole(spec, shape) if views_are_tiled else plan_tiles(spec, shape)
        return _assemble(mask_blocks(self.backend, plan, image.crop, tta_scales=tta_scales), shape)


def _map_of(scene: Scene) -> np.ndarray:
    warn_of(scene.source.path, scene.input_warnings())
    return _assemble(scene.blocks(), scene.shape)


def _assemble(blocks: Iterable[Block], shape: tuple[int, ...]) -> np.ndarray:
    mask = np.empty(shape, np.uint8)
    for top, left, (classes,) in blocks:
        if classes.shape == shape:
            return classes
        mask[top : top + classes.shape[0], left : left + classes.shape[1]] = classes
    return mask
