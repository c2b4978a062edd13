"""A scene as a source of windows on a grid, with band names, scaling and missing pixels."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..utils.errors import InputError
from .bands import ALL_BANDS, BandNames, BandRequest, band_numbers
from .clouds import hidden, kind_of_mask, quality_kind
from .grid import Grid, Window, ranges, shape_of, shifted
from .missing import Fill, at_nodata, find_fill, is_transparency, needs_every_band
from .products import scene_stem
from .rasters import (
    bands_with_masks,
    masked_out,
    naming_errors,
    nearest_on,
    open_raster,
    palette_of,
    read_thinned,
    sample_shape,
)
from .scaling import Scaling, are_fractions
from .stacks import SENSOR_TAG, open_stack
from .vectors import Polygons

# In a tile, which marks all its gaps, and whose edge is not the scene's.
EXACT_MASK_TAG = "gaps_are_marked"
NO_CLOUD_MASK = "none"

_MISSION_TAGS = (
    SENSOR_TAG,
    "SPACECRAFT_NAME",
    "SPACECRAFT_ID",
    "DATATAKE_1_SPACECRAFT_NAME",
    "platform",
)
_COLOURS = ["red", "green", "blue"]
LEAST_CACHE, _PIECE = 2**24, 512


class Clouds(NamedTuple):
    """A cloud mask that the user names, in place of any that comes with a scene."""

    path: str | None = None  # {stem} stands for the scene's; or `NO_CLOUD_MASK`
    values: Sequence[float] | None = None  # default: by the mask's kind

    def file_of(self, scene: Path) -> Path | None:
        if self.path in (None, NO_CLOUD_MASK):
            return None
        return Path(str(self.path).replace("{stem}", scene_stem(scene)))


OWN_CLOUDS = Clouds()


class _CloudMask(NamedTuple):
    path: Path
    raster: Any
    band: int
    kind: str | None
    listed: Sequence[float] | None


class Encoding(NamedTuple):
    """What is known of the bands that were read."""

    names: BandNames | None
    scaling: Scaling | None  # by the file's tags, whether or not they were obeyed
    holds_fractions: bool
    fill: float | None


@contextmanager
def open_source(
    path: Path,
    request: BandRequest = ALL_BANDS,
    clouds: Clouds = OWN_CLOUDS,
    aoi: Polygons | None = None,
) -> Iterator["SceneSource"]:
    with ExitStack() as stack:
        raster, decoded = stack.enter_context(open_stack(path))
        focus = aoi.window_on(Grid.of(raster)) if aoi else None
        if aoi and not focus:
            raise InputError(f"{aoi.path} lies outside {path}.")
        source = SceneSource(path, raster, decoded, request, focus)
        if mask := clouds.file_of(path):
            source.use_clouds(mask, stack.enter_context(open_raster(mask)), clouds.values)
        elif clouds.path == NO_CLOUD_MASK:
            source.quality = None
        yield source


class SceneSource:
    """Reads the requested bands of an open raster. `decoded` are files that it reads in turn.

    What it learns from the pixels themselves, it learns within its `focus`, by default the whole.
    """

    def __init__(
        self,
        path: Path,
        raster: Any,
        decoded: Sequence[Any],
        request: BandRequest,
        focus: Window | None = None,
    ) -> None:
        self.path, self.raster, self.decoded, self.request = path, raster, decoded, request
        self.grid, self.palette = Grid.of(raster), palette_of(raster)
        self.focus = focus or (slice(0, raster.height), slice(0, raster.width))
        self._sample_shape = sample_shape(*shape_of(self.focus))
        self._samples: dict[int, np.ndarray] = {}
        self._clouds: _CloudMask | None = None
        if any("complex" in kind for kind in raster.dtypes):
            raise InputError(f"{path} holds complex numbers; take their amplitude first.")
        flags = [b for b in raster.indexes if quality_kind(raster.descriptions[b - 1])]
        flags = flags if len(flags) < raster.count else []
        alphas = [b for b in raster.indexes[1:] if raster.colorinterp[b - 1].name == "alpha"]
        alphas = [band for band in alphas if is_transparency(self._sample([band])[0])]
        self.data_bands = [band for band in raster.indexes if band not in (*flags, *alphas)]
        self.bands, self.names = self._choose(self._names())
        # A band that is read as data masks nothing.
        self.alphas = [band for band in alphas if band not in self.bands]
        self.quality = next((band for band in flags if band not in self.bands), None)
        self.scaling = Scaling.of(raster, self.bands) if self.palette is None else None
        if self.scaling and request.scaled and not self.scaling.is_usable:
            raise InputError(f"{path} is tagged with a scale of 0, or one that is no number.")
        self.masked_bands = bands_with_masks(raster, self.bands)
        self.dtype = np.result_type(*(raster.dtypes[band - 1] for band in self.bands))
        own = raster.nodatavals if request.nodata is None else [request.nodata] * raster.count
        self.nodata = dict(zip(raster.indexes, own, strict=True))

    def _names(self) -> BandNames | None:
        raster, tags = self.raster, self.raster.tags()
        clues = [self.path.name, *(tags.get(key, "") for key in _MISSION_TAGS)]
        described = [raster.descriptions[band - 1] for band in self.data_bands]
        colours = [raster.colorinterp[band - 1].name for band in self.data_bands]
        # GDAL calls any three 8-bit bands red, green and blue, so only another order says anything.
        if not any(described) and sorted(colours) == sorted(_COLOURS) and colours != _COLOURS:
            described = colours
        return BandNames.of(described, clues)

    def _choose(self, own: BandNames | None) -> tuple[list[int], BandNames | None]:
        request, raster = self.request, self.raster
        if request.names and own:
            bands = [self.data_bands[index] for index in own.find(request.names, self.path)]
        elif request.bands and own:
            named = BandNames(tuple(band for band in request.bands if isinstance(band, str)))
            found = (self.data_bands[index] for index in own.find(named, self.path))
            numbers = [band if isinstance(band, int) else next(found) for band in request.bands]
            bands = band_numbers(numbers, raster.count, self.path)
        elif request.bands and self.palette is None:
            bands = band_numbers(request.bands, raster.count, self.path)
        else:
            bands = list(raster.indexes) if request.band_count == raster.count else self.data_bands
        # One band of a satellite's is no grey photo, to be repeated for a model of three.
        is_photo = raster.dtypes[0] == "uint8" or not self.grid.is_placed
        needed = request.band_count or 1
        if raster.count == 1 < needed and self.palette is None and (request.names or not is_photo):
            raise InputError(
                f"{self.path} has one band, but {needed} are needed. If each band has a file, give "
                "their folder."
            )
        if own is None or not set(bands) <= set(self.data_bands):
            return bands, None
        return bands, own.at([self.data_bands.index(band) for band in bands])

    def use_clouds(self, path: Path, raster: Any, values: Sequence[float] | None) -> None:
        band = next((b for b in raster.indexes if quality_kind(raster.descriptions[b - 1])), 1)
        sample = np.nan_to_num(raster.read(band, out_shape=sample_shape(*raster.shape)))
        kind = kind_of_mask([raster.descriptions[band - 1], path.stem], sample)
        self._clouds, self.quality = _CloudMask(path, raster, band, kind, values), None

    @cached_property
    def encoding(self) -> Encoding:
        holds_fractions = False
        if self.dtype.kind == "f":
            stored = self._sample(self.bands)
            present = ~self._gaps(stored, self.focus, self._sample_shape)
            holds_fractions = are_fractions(self._scaled(stored)[:, present])
        fill = self.fill.value if self.fill else None
        return Encoding(self.names, self.scaling, holds_fractions, fill)

    def _scaled(self, stored: np.ndarray) -> np.ndarray:
        return self.scaling.apply(stored) if self.scaling and self.request.scaled else stored

    @cached_property
    def fill(self) -> Fill | None:
        raster, bands = self.raster, self.bands
        if (
            self.request.nodata is not None
            or self.palette is not None
            or EXACT_MASK_TAG in raster.tags()
        ):
            return None
        if self.dtype == np.uint8:
            # A photo's sky may be white; and a file that marks its gaps means its black.
            is_marked = self.alphas or self.masked_bands or raster.nodata is not None
            if is_marked or not self.grid.is_placed:
                return None
            bands = self.data_bands
        sample, is_whole = self._sample(bands), self._sample_shape == shape_of(self.focus)
        ends = [sample[:, 0], sample[:, -1]]
        if not is_whole:
            rows, columns = self.focus
            spans = (slice(row, row + 1) for row in (rows.start, rows.stop - 1))
            ends = [self._stored(bands, (span, columns))[:, 0] for span in spans]
        fill = find_fill(sample, ends, is_whole)
        return None if fill is None or fill.value in self.nodata.values() else fill

    def _sample(self, bands: Sequence[int]) -> np.ndarray:
        """All of the focus, thinned."""
        if unread := [band for band in dict.fromkeys(bands) if band not in self._samples]:
            self._samples |= zip(
                unread, self._decode(unread, self.focus, self._sample_shape), strict=True
            )
        return np.stack([self._samples[band] for band in bands])

    def _stored(
        self, bands: Sequence[int], window: Window, shape: tuple[int, int] | None = None
    ) -> np.ndarray:
        """`(bands, H, W)` as the file has them."""
        is_sample = window == self.focus and (shape or shape_of(window)) == self._sample_shape
        return self._sample(bands) if is_sample else self._decode(bands, window, shape)

    def _decode(
        self, bands: Sequence[int], window: Window, shape: tuple[int, int] | None
    ) -> np.ndarray:
        raster = self.raster
        if len({raster.dtypes[band - 1] for band in bands}) > 1:
            return np.concatenate([self._decode([band], window, shape) for band in bands])
        with naming_errors(self.path):
            if shape is None or shape == shape_of(window):
                return raster.read(list(bands), window=ranges(window), out_shape=shape)
            height, width = self.decoded[0].block_shapes[0]
            is_striped = width >= self.decoded[0].width
            piece = (height, raster.width) if is_striped else (max(height, _PIECE),) * 2
            return read_thinned(raster, bands, window, shape, piece)

    def read_stored(
        self, window: Window | None = None, shape: tuple[int, int] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The unscaled `(bands, H, W)`, thinned to `shape` if given, and where data is missing."""
        window = window or self.focus
        stored = self._stored(self.bands, window, shape)
        missing = self._gaps(stored, window, shape)
        if (cloudy := self._cloudy(window, shape)) is not None:
            missing |= cloudy
        return stored, missing

    def _gaps(
        self, stored: np.ndarray, window: Window, shape: tuple[int, int] | None
    ) -> np.ndarray:
        nodata = [self.nodata[band] for band in self.bands]
        missing = at_nodata(stored, nodata)
        if self.fill is not None:
            missing |= self.fill.find(stored, shifted(window, self.focus, -1), shape_of(self.focus))
        unread = [band for band in self.data_bands if band not in self.bands]
        if unread and self.dtype == np.uint8 and missing.any():
            value = self.fill.value if self.fill else nodata[0]
            if self.fill or needs_every_band(self.dtype, nodata):
                missing &= (self._stored(unread, window, shape) == value).all(0)
        if self.dtype.kind == "f":
            missing |= ~np.isfinite(stored).all(0)
        if self.alphas:
            missing |= ~(self._stored(self.alphas, window, shape) > 0).all(0)
        with naming_errors(self.path):
            return missing | masked_out(self.raster, self.masked_bands, window, shape)

    def _cloudy(self, window: Window, shape: tuple[int, int] | None) -> np.ndarray | None:
        if self.quality is not None:
            kind = quality_kind(self.raster.descriptions[self.quality - 1])
            return hidden(self._stored([self.quality], window, shape)[0], kind, None)
        if self._clouds is None:
            return None
        _, raster, band, kind, listed = self._clouds
        values, outside = nearest_on(self.grid.part(window).thinned(shape), raster, [band])
        return hidden(values.data[..., 0], kind, listed) | outside

    def read(
        self, window: Window | None = None, shape: tuple[int, int] | None = None
    ) -> np.ndarray:
        """`(H, W, bands)`, scaled if that was asked for; a masked array if any data is missing."""
        stored, missing = self.read_stored(window, shape)
        if self.palette is None:
            pixels = np.stack(list(self._scaled(stored)), -1)
        else:
            colours = band_numbers(self.request.bands or [1, 2, 3], 3, self.path)
            pixels = self.palette[:, np.subtract(colours, 1)][stored[0]]
        if not missing.any():
            return pixels
        return np.ma.array(pixels, mask=missing[..., None].repeat(pixels.shape[2], 2))

    def check_some_is_clear(self) -> None:
        """Raise if the cloud mask hides all that the scene has."""
        if self.quality is None and self._clouds is None:
            return
        for piece in self.grid.part(self.focus).windows(_PIECE, _PIECE):
            window = shifted(piece, self.focus)
            if not np.all(self._cloudy(window, None)) and not self.read_stored(window)[1].all():
                return
        mask = (
            self._clouds.path
            if self._clouds
            else f"Its {self.raster.descriptions[(self.quality or 0) - 1]} band"
        )
        raise InputError(
            f"{mask} leaves nothing of {self.path}: all of it is cloud, or outside the mask. Say "
            "which values are cloud with --cloud-mask and --cloud-values, or use --cloud-mask none."
        )

    def cache_bytes(self, rows: int) -> int:
        """What GDAL must keep so that nothing is decoded twice, in reading `rows` at a time."""
        shapes = [raster.block_shapes[0] + (raster.width,) for raster in self.decoded]
        # A small tile of a file serves one window. A strip, or JPEG 2000's large tile, serves many.
        heights = [height for height, width, whole in shapes if width >= min(whole, 1024)]
        if not heights:
            return LEAST_CACHE
        bands = self.raster.count if len(self.decoded) == 1 else len(self.bands)
        row = self.raster.width * (bands + 1) * self.dtype.itemsize
        return max((rows + 2 * max(heights)) * row, LEAST_CACHE)


def fill_notice(fill: float) -> str:
    return f"a fill of {fill:g} reaches the edge, and is taken for no data (--nodata none keeps it)"
