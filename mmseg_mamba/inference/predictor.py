"""`Predictor`: takes an image or a scene, and returns its mask."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, overload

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
from .streaming import Block, Extra, mask_blocks, masks_blocks
from .tile_plan import plan_tiles, plan_whole
from .water_index import WATER_INDEX

Source = str | os.PathLike[str] | np.ndarray | Image.Image
Numbers = float | Sequence[float] | None

_MOST_AT_ONCE = 32  # images of a list that are held in memory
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

    @overload
    def __call__(self, image: Source, name: str = ...) -> np.ndarray: ...
    @overload
    def __call__(self, image: list[Any] | tuple[Any, ...], name: str = ...) -> list[np.ndarray]: ...
    def __call__(self, image: Any, name: str = "The array") -> Any:
        """`(H, W)` uint8 class ids of a path or an `(H, W, bands)` RGB array; 255 is no data.

        An open rasterio dataset or an xarray `DataArray` is read as its file would be. A list gives
        a list, and an `(N, H, W, bands)` array gives `(N, H, W)`.
        """
        if isinstance(image, list | tuple):
            return self._masks(image, name)
        if isinstance(image, np.ndarray) and image.ndim == 4 and len(image):
            return np.stack(self._masks(list(image), name))
        return self._layers_of(image, name, None)[0]

    def probabilities(self, image: Source) -> np.ndarray:
        """float32 `(classes, H, W)`, which is NaN where there is no data."""
        return self._layers_of(image, "The array", "probabilities")[1]

    def _layers_of(self, image: Source, name: str, extra: Extra) -> list[np.ndarray]:
        if is_open_raster(image):
            with source_of(image, self.adapter.request) as source:
                return _layers_of_scene(
                    Scene(self.backend, self.adapter, source, SceneOptions()), extra
                )
        if isinstance(image, str | os.PathLike) and is_scene(Path(image)):
            with self.open_scene(Path(image), SceneOptions()) as scene:
                return _layers_of_scene(scene, extra)
        return self.layers(self._read_and_warn(image, name), extra)

    def _read_and_warn(self, image: Source, name: str) -> LoadedImage:
        loaded = self.read(image, name)
        if isinstance(image, str | os.PathLike):
            warn_of(image, self.adapter.warnings(loaded))
        elif not self._has_warned_of_arrays:  # once, since they may be the frames of a video
            unusual = self.adapter.warnings(loaded)
            self._has_warned_of_arrays = bool(unusual)
            warn_of(name, unusual)
        return loaded

    def _masks(self, images: Sequence[Source], name: str) -> list[np.ndarray]:
        """Images of one size that follow each other are run as a batch."""

        def read(image: Source) -> LoadedImage | np.ndarray:
            is_path = isinstance(image, str | os.PathLike)
            if is_open_raster(image) or (is_path and is_scene(Path(str(image)))):
                return self(image)
            return self._read_and_warn(image, name)

        masks: list[np.ndarray] = []
        sized: Any = groupby(
            map(read, images), lambda each: isinstance(each, LoadedImage) and each.pixels.shape[:2]
        )
        for shape, alike in sized:
            while shape and (batch := list(islice(alike, _MOST_AT_ONCE))):
                plan, readers = plan_tiles(self.card.input, shape), [each.crop for each in batch]
                masks += (
                    _assemble(own, shape)[0] for own in masks_blocks(self.backend, plan, readers)
                )
            masks += alike
        return masks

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
        return self.layers(image, None, tta_scales)[0]

    def layers(
        self, image: LoadedImage, extra: Extra, tta_scales: Sequence[float] | None = None
    ) -> list[np.ndarray]:
        """The mask, and the `extra` if one is asked for."""
        spec, shape = self.card.input, image.pixels.shape[:2]
        # Each view of a model at native scale is tiled afresh, after it has been scaled.
        views_are_tiled = tta_scales is not None and spec.resize is None
        plan = plan_whole(spec, shape) if views_are_tiled else plan_tiles(spec, shape)
        return _assemble(
            mask_blocks(self.backend, plan, image.crop, extra, None, tta_scales), shape
        )


def _layers_of_scene(scene: Scene, extra: Extra) -> list[np.ndarray]:
    warn_of(scene.source.path, scene.input_warnings())
    return _assemble(scene.blocks(extra), scene.shape)


def _assemble(blocks: Iterable[Block], shape: tuple[int, ...]) -> list[np.ndarray]:
    whole: list[np.ndarray] = []
    for top, left, layers in blocks:
        if layers[0].shape == shape:
            return layers
        whole = whole or [np.empty((*each.shape[:-2], *shape), each.dtype) for each in layers]
        for target, layer in zip(whole, layers, strict=True):
            target[..., top : top + layer.shape[-2], left : left + layer.shape[-1]] = layer
    return whole
