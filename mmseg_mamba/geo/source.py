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
from .grid import Grid, Window, ranges
from .missing import Fill, at_nodata, find_fill, is_transparency, needs_every_band
from .products import scene_stem
from .rasters import masked_out, naming_errors, nearest_on, open_raster, palette_of, sample_shape
from .stacks import SENSOR_TAG, open_stack, scaling_of

# Whole numbers that are tagged with so small a scale are reflectance. They are read as reflectance
# x 10,000, which is how untagged scenes hold it, so that either kind suits the same model.
REFLECTANCE_UNIT, _REFLECTANCE_SCALE = 10_000, 1e-3
FRACTION_LIMIT = 10  # reflectance x 10,000 is far above this, and reflectance far below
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
LEAST_CACHE, _CHECKED_SIDE = 2**24, 512


class Clouds(NamedTuple):
    """A cloud mask that the user names, in place of any that comes with a scene."""

    path: str | None = None  # {stem} stands for the scene's; or `NO_CLOUD_MASK`
    values: Sequence[float] | None = None  # default: by the mask's kind

    def file_of(self, scene: Path) -> Path | None:
        if self.path in (None, NO_CLOUD_MASK):
            return None
        return Path(str(self.path).replace("{stem}", scene_stem(scene)))


OWN_CLOUDS = Clouds()


class Encoding(NamedTuple):
    """What a scene says of the bands that were read."""

    names: BandNames | None
    scaling: (
        Sequence[tuple[float, float]] | None
    )  # from the stored values to ours; None if untagged
    units: Sequence[int]  # ours are the physical values times these
    are_fractions: bool  # it holds floats on the scale of reflectance
    fill: float | None


@contextmanager
def open_source(
    path: Path,
    request: BandRequest = ALL_BANDS,
    clouds: Clouds = OWN_CLOUDS,
) -> Iterator["SceneSource"]:
    with ExitStack() as stack:
        raster, decoded = stack.enter_context(open_stack(path))
        source = SceneSource(path, raster, decoded, request)
        if mask := clouds.file_of(path):
            source.use_clouds(mask, stack.enter_context(open_raster(mask)), clouds.values)
        elif clouds.path == NO_CLOUD_MASK:
            source.quality = None
        yield source


class SceneSource:
    """Reads the requested bands of an open raster. `decoded` are files that it reads in turn."""

    def __init__(
        self, path: Path, raster: Any, decoded: Sequence[Any], request: BandRequest
    ) -> None:
        self.path, self.raster, self.decoded, self.request = path, raster, decoded, request
        self.grid, self.palette = Grid.of(raster), palette_of(raster)
        self.whole = slice(0, raster.height), slice(0, raster.width)
        self._sample_shape = sample_shape(*raster.shape)
        self._samples: dict[int, np.ndarray] = {}
        self._clouds: tuple[Path, Any, str | None, Sequence[float] | None] | None = None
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
        if request.names and raster.count == 1 < len(request.names.names) and self.palette is None:
            raise InputError(
                f"{self.path} has one band, but {', '.join(request.names.names)} are needed. If "
                "each band has a file, give their folder."
            )
        if own is None or not set(bands) <= set(self.data_bands):
            return bands, None
        return bands, own.at([self.data_bands.index(band) for band in bands])

    def use_clouds(self, path: Path, raster: Any, values: Sequence[float] | None) -> None:
        flags = [b for b in raster.indexes if quality_kind(raster.descriptions[b - 1])]
        if raster.count > 1 and not flags[:1] == [1] and raster.dtypes[0] != "uint8":
            raise InputError(f"{path} is no cloud mask: it has {raster.count} bands.")
        sample = raster.read(1, out_shape=sample_shape(*raster.shape))
        kind = kind_of_mask([raster.descriptions[0], path.stem], np.nan_to_num(sample))
        self._clouds, self.quality = (path, raster, kind, values), None

    @cached_property
    def encoding(self) -> Encoding:
        tagged = [scaling_of(self.raster, band) for band in self.bands]
        is_wide = self.dtype.kind in "iu" and self.dtype.itemsize > 1
        units = [
            REFLECTANCE_UNIT if is_wide and 0 < s <= _REFLECTANCE_SCALE else 1 for s, _ in tagged
        ]
        # Rounded, so that a scale of 0.0001 gives exactly the stored values.
        scaling = [
            (float(f"{scale * unit:.7g}"), float(f"{offset * unit:.7g}"))
            for (scale, offset), unit in zip(tagged, units, strict=True)
        ]
        is_tagged = set(tagged) != {(1, 0)} and self.palette is None
        if (
            is_tagged
            and self.request.scaled
            and not all(s and np.isfinite(s + o) for s, o in tagged)
        ):
            raise InputError(f"{self.path} is tagged with a scale of 0, or one that is no number.")
        are_fractions = False
        if self.dtype.kind == "f":
            sample = self._sample(self.bands)[:, ::4, ::4]
            scale, offset = np.array(scaling).T[..., None, None]
            present = ~at_nodata(sample, [self.nodata[band] for band in self.bands])
            present &= np.isfinite(sample).all(0) & (
                sample != (self.fill.value if self.fill else 0)
            ).any(0)
            values = np.abs(sample * scale + offset)[:, present]
            are_fractions = bool(values.size and np.median(values) < FRACTION_LIMIT)
        fill = self.fill.value if self.fill else None
        return Encoding(self.names, scaling if is_tagged else None, units, are_fractions, fill)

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
            is_marked = self.alphas or raster.mask_flag_enums[0][0].name != "all_valid"
            if is_marked or not self.grid.is_placed:
                return None
            bands = self.data_bands
        sample, is_whole = self._sample(bands), self._sample_shape == raster.shape
        rows = (slice(row, row + 1) for row in (0, raster.height - 1))
        ends = [
            sample[:, span.start] if is_whole else self._stored(bands, (span, self.whole[1]))[:, 0]
            for span in rows
        ]
        fill = find_fill(sample, ends, is_whole)
        return None if fill is None or fill.value in self.nodata.values() else fill

    def _sample(self, bands: Sequence[int]) -> np.ndarray:
        """The whole scene, thinned."""
        if unread := [band for band in dict.fromkeys(bands) if band not in self._samples]:
            self._samples |= zip(
                unread, self._decode(unread, self.whole, self._sample_shape), strict=True
            )
        return np.stack([self._samples[band] for band in bands])

    def _stored(
        self, bands: Sequence[int], window: Window, shape: tuple[int, int] | None = None
    ) -> np.ndarray:
        """`(bands, H, W)` as the file has them."""
        is_sample = window == self.whole and (shape or self.raster.shape) == self._sample_shape
        return self._sample(bands) if is_sample else self._decode(bands, window, shape)

    def _decode(
        self, bands: Sequence[int], window: Window, shape: tuple[int, int] | None
    ) -> np.ndarray:
        part = {"window": ranges(window), "out_shape": shape}
        with naming_errors(self.path):
            if len({self.raster.dtypes[band - 1] for band in bands}) == 1:
                return self.raster.read(list(bands), **part)
            return np.stack([self.raster.read(band, **part) for band in bands])

    def read_stored(
        self, window: Window | None = None, shape: tuple[int, int] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The unscaled `(bands, H, W)`, thinned to `shape` if given, and where data is missing."""
        window = window or self.whole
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
            missing |= self.fill.find(stored, window, self.raster.shape)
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
            return missing | masked_out(self.raster, self.bands, window, shape)

    def _cloudy(self, window: Window, shape: tuple[int, int] | None) -> np.ndarray | None:
        if self.quality is not None:
            kind = quality_kind(self.raster.descriptions[self.quality - 1])
            return hidden(self._stored([self.quality], window, shape)[0], kind, None)
        if self._clouds is None:
            return None
        _, raster, kind, listed = self._clouds
        values, outside = nearest_on(self.grid.part(window).thinned(shape), raster, [1])
        return hidden(values[..., 0], kind, listed) | outside

    def read(
        self, window: Window | None = None, shape: tuple[int, int] | None = None
    ) -> np.ndarray:
        """`(H, W, bands)`, scaled if that was asked for; a masked array if any data is missing."""
        stored, missing = self.read_stored(window, shape)
        scaling = self.encoding.scaling if self.request.scaled else None
        if self.palette is not None:
            pixels = self.palette[stored[0]]
            if self.request.bands:
                pixels = pixels[..., np.subtract(band_numbers(self.request.bands, 3, self.path), 1)]
        elif scaling:
            scale, offset = np.array(scaling, np.float32).T[..., None, None]
            with np.errstate(over="ignore"):  # of a nodata value
                pixels = np.stack(stored.astype(np.float32) * scale + offset, -1)
        else:
            pixels = np.stack(list(stored), -1)
        return (
            np.ma.array(pixels, mask=missing[..., None].repeat(pixels.shape[2], 2))
            if missing.any()
            else pixels
        )

    def check_some_is_clear(self) -> None:
        """Raise if the cloud mask hides all that the scene has."""
        if self.quality is None and self._clouds is None:
            return
        for window in self.grid.windows(_CHECKED_SIDE, _CHECKED_SIDE):
            if not np.all(self._cloudy(window, None)) and not self.read_stored(window)[1].all():
                return
        mask = (
            self._clouds[0]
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
