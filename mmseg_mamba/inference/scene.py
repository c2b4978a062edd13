"""Reads windows of a raster file of any size, ready for a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..geo.grid import Window
from ..geo.rasters import sample_shape
from ..geo.source import LEAST_CACHE, OWN_CLOUDS, Clouds, SceneSource, open_source
from ..io.images import LoadedImage, image_of_source
from ..utils.errors import InputError
from .input_adapter import InputAdapter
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

    def __post_init__(self) -> None:
        if not all(
            1 <= size <= _LARGEST_TILE for size in (self.tile, self.stride) if size is not None
        ):
            raise InputError(f"--tile and --stride must be from 1 to {_LARGEST_TILE}.")


@contextmanager
def open_scene(path: Path, adapter: InputAdapter, options: SceneOptions) -> Iterator["Scene"]:
    import rasterio

    # GDAL would cache up to 5% of all memory.
    with (
        rasterio.Env(GDAL_CACHEMAX=LEAST_CACHE),
        open_source(path, adapter.request, options.clouds) as source,
    ):
        scene = Scene(source, adapter, options)
        with rasterio.Env(GDAL_CACHEMAX=source.cache_bytes(scene.plan.rows.tile)):
            source.check_some_is_clear()
            yield scene


class Scene:
    """An open source, with the plan of the tiles that a model will see it in."""

    def __init__(self, source: SceneSource, adapter: InputAdapter, options: SceneOptions) -> None:
        self.source, self.adapter, self.options = source, adapter, options
        self.grid, self.warnings = source.grid, list[str]()
        self.shape = self.grid.height, self.grid.width
        zoom = self._pixel_size_ratio()
        self.plan = plan_tiles(adapter.spec, self.shape, zoom, options.tile, options.stride)

    def read(
        self, window: Window | None = None, shape: tuple[int, int] | None = None
    ) -> LoadedImage:
        """Read a window, or the whole scene thinned to `shape`."""
        return self.adapter.convert(image_of_source(self.source, window, shape), self.source.path)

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
