"""Reads windows of a raster file of any size, ready for a model."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..geo.grid import Grid, Window
from ..geo.rasters import BandReader, nearest_on, open_raster, sample_shape, with_missing
from ..io.images import LoadedImage, image_from_array
from ..utils.errors import InputError
from .input_adapter import InputAdapter
from .tile_plan import plan_tiles

_LARGEST_TILE, _SAMPLE_SIDE = 4096, 256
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


@contextmanager
def open_scene(path: Path, adapter: InputAdapter, options: SceneOptions) -> Iterator["Scene"]:
    import rasterio

    with ExitStack() as stack:
        raster, cloud_path = stack.enter_context(open_raster(path)), options.cloud_mask_of(path)
        clouds = stack.enter_context(open_raster(cloud_path)) if cloud_path else None
        scene = Scene(raster, clouds, adapter, options)
        # GDAL would cache up to 5% of all memory. A file in strips needs one row of tiles cached.
        striped = raster.block_shapes[0][1] >= raster.width
        height = scene.plan.rows.tile + 2 * raster.block_shapes[0][0]
        row = height * raster.width * (raster.count + 1) * np.dtype(raster.dtypes[0]).itemsize
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=max(row * striped, _LEAST_CACHE)))
        yield scene


class Scene:
    """An open raster, with the plan of the tiles that a model will see it in."""

    def __init__(
        self, raster: Any, clouds: Any, adapter: InputAdapter, options: SceneOptions
    ) -> None:
        self.raster, self.clouds, self.adapter, self.options = raster, clouds, adapter, options
        self.grid, self.warnings = Grid.of(raster), list[str]()
        self.reader = BandReader(raster, adapter.bands, adapter.spec.band_count)
        zoom = self._pixel_size_ratio()
        self.plan = plan_tiles(adapter.spec, raster.shape, zoom, options.tile, options.stride)

    def read(
        self, window: Window | None = None, shape: tuple[int, int] | None = None
    ) -> LoadedImage:
        """Read a window, or the whole scene thinned to `shape`. Clouds are masked in windows
        only."""
        pixels, name = self.reader.read(window, shape), self.raster.name
        if self.clouds is not None and window is not None:
            values, outside = nearest_on(self.grid.part(window), self.clouds)
            listed = self.options.cloud_values
            cloudy = values[..., 0] != 0 if listed is None else np.isin(values[..., 0], listed)
            pixels = with_missing(pixels, cloudy | outside)
        image = image_from_array(pixels, name, None, self.adapter.spec.band_count)
        return self.adapter.convert(image, name)

    def input_warnings(self) -> list[str]:
        """How the scene's pixel size and values differ from the training data's."""
        return self.warnings + self.adapter.warnings(self.overview(_SAMPLE_SIDE))

    def overview(self, side: int) -> LoadedImage:
        return self.read(None, sample_shape(self.grid.height, self.grid.width, side))

    def _pixel_size_ratio(self) -> float:
        own, trained = self.grid.pixel_size(), self.adapter.spec.pixel_size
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
