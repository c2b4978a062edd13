"""Streams a raster of any size through a model, tile by tile."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from ..datasets.pictures import Picture, picture_from_array
from ..errors import InputError
from ..geo.grid import Grid, Window
from ..geo.maps import NODATA
from ..geo.rasters import BandReader, nearest_on, open_raster, sample_shape, with_missing
from ..geo.tiling import blend, plan_axis, usual_stride
from ..models.logits import choose_classes, class_probabilities

if TYPE_CHECKING:
    from .predictor import Predictor

_PIXELS_A_BATCH = {"cpu": 2**18, "cuda": 2**22}
_LARGEST_TILE = 4096
_SIMILAR_PIXEL_SIZE, _FARTHEST_RESAMPLING = 1.5, 8.0
_LEAST_CACHE = 2**24


@dataclass(frozen=True)
class SceneOptions:
    """`tile` and `stride` are in the network's pixels; by default they are the model's."""

    tile: int | None = None
    stride: int | None = None
    resample: bool = False
    cloud_mask: str | None = None  # a path, in which {stem} stands for the scene's
    cloud_values: Sequence[float] | None = None  # default: all but 0

    def __post_init__(self) -> None:
        if not all(
            1 <= size <= _LARGEST_TILE for size in (self.tile, self.stride) if size is not None
        ):
            raise InputError(f"--tile and --stride must be from 1 to {_LARGEST_TILE}.")

    def cloud_mask_of(self, scene: Path) -> Path | None:
        return Path(self.cloud_mask.replace("{stem}", scene.stem)) if self.cloud_mask else None


class Block(NamedTuple):
    top: int
    left: int
    layers: list[np.ndarray]  # the classes and, if asked for, the confidence in them in percent


def is_georeferenced(raster: Any) -> bool:
    return Grid.of(raster).is_placed or bool(raster.gcps[0] or raster.rpcs)


@contextmanager
def open_scene(predictor: "Predictor", path: Path, options: SceneOptions) -> Iterator["Scene"]:
    import rasterio

    with ExitStack() as stack:
        raster, cloud_path = stack.enter_context(open_raster(path)), options.cloud_mask_of(path)
        clouds = stack.enter_context(open_raster(cloud_path)) if cloud_path else None
        scene = Scene(predictor, raster, clouds, options)
        # GDAL would cache up to 5% of all memory. A file in strips needs one row of tiles cached.
        striped = raster.block_shapes[0][1] >= raster.width
        row = (scene.rows.tile + 2 * raster.block_shapes[0][0]) * raster.width * (raster.count + 1)
        needed = row * np.dtype(raster.dtypes[0]).itemsize * striped
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=max(needed, _LEAST_CACHE)))
        yield scene


class Scene:
    """An open raster, with the tiles that a model will see it in."""

    def __init__(
        self, predictor: "Predictor", raster: Any, clouds: Any, options: SceneOptions
    ) -> None:
        self.predictor, self.raster, self.clouds, self.options = predictor, raster, clouds, options
        self.grid, self.warnings = Grid.of(raster), list[str]()
        self.reader = BandReader(raster, predictor.intake.bands, predictor.card.input.band_count)
        self._plan_tiles()

    def read(self, window: Window | None = None, shape: tuple[int, int] | None = None) -> Picture:
        """That part, ready for the model. Clouds are masked in windows only."""
        pixels, name = self.reader.read(window, shape), self.raster.name
        if self.clouds is not None and window is not None:
            values, outside = nearest_on(self.grid.part(window), self.clouds)
            listed = self.options.cloud_values
            cloudy = values[..., 0] != 0 if listed is None else np.isin(values[..., 0], listed)
            pixels = with_missing(pixels, cloudy | outside)
        picture = picture_from_array(pixels, name, None, self.predictor.card.input.band_count)
        return self.predictor.intake.convert(picture, name)

    def overview(self, side: int) -> Picture:
        return self.read(None, sample_shape(self.grid.height, self.grid.width, side))

    def _plan_tiles(self) -> None:
        """Tiles are in the scene's pixels; `zoom` is the network's pixels for one of those."""
        rule, tiling = self.predictor.card.input, self.predictor.card.tiling
        shape, options = np.array(self.raster.shape), self.options
        ratio = self._pixel_size_ratio()
        zoom = np.full(2, ratio)
        if tiling is not None and rule.resize is None:
            tile, stride = map(np.array, tiling)
        else:
            # The model saw whole pictures. A scene well above their median size is cut to that.
            seen = np.array(rule.picture_size or rule.resize or (512, 512))
            fits = ratio == 1 and (shape <= 1.5 * seen).all()
            seen = shape if fits and options.tile is None else seen
            tile = np.array(self.predictor.network_size(*seen.tolist()))
            stride, zoom = np.array([usual_stride(side) for side in tile]), zoom * tile / seen
        if options.tile is not None:
            tile, stride = np.full(2, options.tile), np.maximum(options.tile * stride // tile, 1)
        # A scene smaller than the model's tile is filled up, as in `Predictor`.
        self.least = np.minimum(tile, tiling[0]).tolist() if tiling else [1, 1]
        stride = stride if options.stride is None else np.full(2, options.stride)
        span, stride = (
            np.maximum(each / zoom, 1).round().astype(int).tolist() for each in (tile, stride)
        )
        self.rows, self.columns = map(plan_axis, self.raster.shape, span, stride)
        spans = np.array([self.rows.tile, self.columns.tile])
        clipped = np.clip(spans * zoom, 1, tile).round().astype(int)
        self.network_size = tuple(np.where(spans == span, tile, clipped).tolist())
        self.resampled = ratio != 1

    def _pixel_size_ratio(self) -> float:
        own, trained = self.grid.pixel_size(), self.predictor.card.input.pixel_size
        if own is None or trained is None:
            if self.options.resample:
                lacking = "the model's training images" if trained is None else self.raster.name
                raise InputError(f"Can't --resample: the pixel size of {lacking} is unknown.")
            return 1.0
        factor = max(own / trained, trained / own)
        sizes = f"its pixels are {own:.3g} m, and the model's {trained:.3g} m"
        if not self.options.resample:
            if factor > _SIMILAR_PIXEL_SIZE:
                self.warnings.append(f"{sizes}; see --resample")
            return 1.0
        if factor > _FARTHEST_RESAMPLING:
            raise InputError(f"Can't --resample {self.raster.name} more than 8-fold: {sizes}.")
        return own / trained if factor > 1.01 else 1.0

    def blocks(
        self, with_confidence: bool = False, on_tiles: Callable[[int, int], None] | None = None
    ) -> Iterator[Block]:
        """The map, row by row. `on_tiles` is told how many tiles are done, and of how many."""
        gaps: list[np.ndarray | None] = []
        for top, left, values in blend(self.rows, self.columns, self._logits(gaps, on_tiles)):
            logits = torch.from_numpy(values)
            classes = choose_classes(logits, self.predictor.engine.threshold)
            layers = [classes.numpy()]
            if with_confidence:
                chances = class_probabilities(logits[None])[0].gather(0, classes[None].long())[0]
                layers.append((100 * chances).round().to(torch.uint8).numpy())
            # A block is the top left part of the tile that completed it.
            if (missing := gaps.pop(0)) is not None:
                for layer in layers:
                    layer[missing[: layer.shape[0], : layer.shape[1]]] = NODATA
            yield Block(top, left, layers)

    def _logits(
        self, gaps: list[np.ndarray | None], on_tiles: Callable[[int, int], None] | None
    ) -> Iterator[np.ndarray]:
        """Each tile's logits in turn; its missing pixels are added to `gaps`."""
        count = len(self.rows.starts) * len(self.columns.starts)
        windows = product(self.rows.spans(), self.columns.spans())
        size, largest = (self.rows.tile, self.columns.tile), np.prod(self.network_size)
        budget = _PIXELS_A_BATCH.get(self.predictor.engine.device.type, _PIXELS_A_BATCH["cpu"])
        together = max(1, budget // max(largest, np.prod(size)))
        blank = np.zeros((self.predictor.engine.out_channels, *size), np.float32)
        for first in range(0, count, together):
            pictures = [self.read(next(windows)) for _ in range(min(together, count - first))]
            missing = [picture.missing() for picture in pictures]
            useful = [gap is None or not gap.all() for gap in missing]
            chosen = [picture.pixels for picture, use in zip(pictures, useful, strict=True) if use]
            found = iter(
                self.predictor.tile_logits(chosen, self.network_size, self.resampled, self.least)
            )
            gaps += missing
            yield from (next(found) if use else blank for use in useful[:-1])
            if on_tiles is not None:  # before the last, after which nobody asks for more
                on_tiles(first + len(pictures), count)
            yield next(found) if useful[-1] else blank
