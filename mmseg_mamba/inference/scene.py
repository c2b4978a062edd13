"""Reads windows of a raster file of any size, ready for a model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..geo.bands import BandRequest
from ..geo.grid import Window, shape_of, shifted
from ..geo.rasters import cache_of, sample_shape
from ..geo.source import LEAST_CACHE, OWN_CLOUDS, Clouds, SceneSource, open_source
from ..geo.vectors import Polygons
from ..io.images import LoadedImage, image_of_source
from ..utils.console import OnProgress
from ..utils.errors import InputError
from ..utils.labels import IGNORED
from ..utils.tiling import Axis
from .backends.base import InferenceBackend
from .input_adapter import InputAdapter
from .streaming import Block, Extra, mask_blocks
from .tile_plan import plan_tiles

_LARGEST_TILE = 4096
_SIMILAR_PIXEL_SIZE, _FARTHEST_RESAMPLING = 1.5, 8.0


@dataclass(frozen=True)
class SceneOptions:
    """`tile` and `stride` are in the network's pixels; by default they are the model's."""

    tile: int | None = None
    stride: int | None = None
    resample: bool = False
    clouds: Clouds = OWN_CLOUDS
    aoi: Path | None = None

    def __post_init__(self) -> None:
        if not all(
            1 <= size <= _LARGEST_TILE for size in (self.tile, self.stride) if size is not None
        ):
            raise InputError(f"--tile and --stride must be from 1 to {_LARGEST_TILE}.")


@contextmanager
def open_scene(
    path: Path, request: BandRequest, options: SceneOptions, make: "MakeScene"
) -> Iterator["Scene"]:
    aoi = Polygons(options.aoi) if options.aoi else None
    with (
        cache_of(LEAST_CACHE),
        open_source(path, request, options.clouds, aoi) as source,
    ):
        source.check_some_is_clear()
        scene = make(source, options, aoi)
        with cache_of(source.cache_bytes(scene.plan.rows.tile)):
            yield scene


class Scene:
    """An open source, and the tiles in which a back end sees it. Its map covers the focus."""

    def __init__(
        self,
        backend: InferenceBackend,
        adapter: InputAdapter,
        source: SceneSource,
        options: SceneOptions,
        aoi: Polygons | None = None,
    ) -> None:
        self.backend, self.adapter, self.source = backend, adapter, source
        self.options, self.aoi, self.warnings = options, aoi, list[str]()
        self.grid = source.grid.part(source.focus) if aoi else source.grid
        self.shape = shape_of(source.focus)
        zoom = self._pixel_size_ratio()
        plan = plan_tiles(adapter.spec, source.raster.shape, zoom, options.tile, options.stride)
        # An area gets the tiles that the whole scene would, and so the same map.
        rows, columns = map(Axis.reaching, plan[:2], source.focus)
        self.plan = plan._replace(rows=rows, columns=columns)
        self.method: str | None = None  # how it is mapped, if that depends on the scene

    def read(
        self, window: Window | None = None, shape: tuple[int, int] | None = None
    ) -> LoadedImage:
        """Read a window, or all that is to be mapped, thinned to `shape`."""
        return self.adapter.convert(image_of_source(self.source, window, shape), self.source.path)

    def blocks(self, extra: Extra = None, on_tiles: OnProgress | None = None) -> Iterator[Block]:
        """The map, row by row."""
        if self.aoi is None:
            yield from mask_blocks(self.backend, self.plan, self.read, extra, on_tiles)
            return
        found = mask_blocks(self.backend, self.plan, self._read_if_needed, extra, on_tiles)
        for top, left, layers in found:
            top, left = top - self.source.focus[0].start, left - self.source.focus[1].start
            height, width = layers[0].shape
            if window := self.grid.around([left, left + width], [top, top + height]):
                inside = self.aoi.cover(self.grid.part(window))
                own = shifted(window, (slice(top, None), slice(left, None)), -1)
                layers = [np.where(inside, layer[own], np.uint8(IGNORED)) for layer in layers]
                yield Block(window[0].start, window[1].start, layers)

    def _read_if_needed(self, window: Window) -> LoadedImage:
        if self.aoi is None or self.aoi.window_on(self.source.grid.part(window)):
            return self.read(window)
        nothing = np.broadcast_to(np.float32(np.nan), (*shape_of(window), 1))
        return LoadedImage(nothing, self.adapter.spec.pixel_type)

    def input_warnings(self) -> list[str]:
        """How the scene's pixel size and values differ from the training data's."""
        return self.warnings + self.adapter.warnings(self.read(None, sample_shape(*self.shape)))

    def overview(self, side: int) -> LoadedImage:
        return self.read(None, sample_shape(*self.shape, side))

    def _pixel_size_ratio(self) -> float:
        own, trained = self.grid.pixel_size(), self.adapter.spec.pixel_size
        if own is None or trained is None:
            if self.options.resample:
                lacking = "the model's training images" if trained is None else self.source.path
                raise InputError(f"Can't --resample: the pixel size of {lacking} is unknown.")
            return 1.0
        factor = max(own / trained, trained / own)
        sizes = f"its pixels are {own:.3g} m, and the model's {trained:.3g} m"
        if not self.options.resample:
            if factor > _SIMILAR_PIXEL_SIZE:
                self.warnings.append(f"{sizes}; see --resample")
            return 1.0
        if factor > _FARTHEST_RESAMPLING:
            raise InputError(f"Can't --resample {self.source.path} more than 8-fold: {sizes}.")
        return own / trained if factor > 1.01 else 1.0


MakeScene = Callable[[SceneSource, SceneOptions, Polygons | None], Scene]
