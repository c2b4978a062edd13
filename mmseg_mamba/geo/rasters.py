"""Opens any local raster, and reads it onto another grid."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError
from .grid import Grid, Window, ranges
from .local import OFFLINE, local_drivers, referenced_files

_SAMPLED_SIDE, _MOST_PIXELS = 512, 2**26


@contextmanager
def open_raster(path: Path) -> Iterator[Any]:
    """Open with rasterio, which for as long can't reach the network."""
    referenced_files(path)
    with open_subdataset(path.absolute(), path) as raster:
        yield raster


@contextmanager
def open_subdataset(name: str | Path, path: Path) -> Iterator[Any]:
    """Open the file `path`, or one of the images in it, by GDAL's `name`."""
    import rasterio

    # A plain TIFF is as welcome as a georeferenced one.
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with (
        rasterio.Env(**OFFLINE),
        naming_errors(path),
        rasterio.io.DatasetReader(name, driver=local_drivers()) as raster,
    ):
        yield raster


@contextmanager
def cache_of(size: int = 2**25) -> Iterator[None]:
    """GDAL would otherwise keep decoded blocks in up to 5% of all memory."""
    import rasterio

    with rasterio.Env(GDAL_CACHEMAX=size):
        yield


@contextmanager
def naming_errors(path: object, failure: str = "can't be read as a raster") -> Iterator[None]:
    from rasterio._err import CPLE_BaseError
    from rasterio.errors import RasterioError

    try:
        yield
    except UnicodeError:
        raise InputError(f"{path} {failure}: GDAL needs a name in UTF-8.") from None
    except (RasterioError, CPLE_BaseError) as error:
        raise InputError(f"{path} {failure}: {error.__cause__ or error}") from None


def palette_of(raster: Any) -> np.ndarray | None:
    """The colour table of the first band, `(entries, 3)`, if it has one."""
    if raster.colorinterp[0].name != "palette":
        return None
    return np.array([colour[:3] for _, colour in sorted(raster.colormap(1).items())], np.uint8)


def bands_with_masks(raster: Any, bands: Sequence[int]) -> list[int]:
    """Enough of `bands` to read all their mask bands; nodata and alpha are not counted."""
    every = [[flag.name for flag in flags] for flags in raster.mask_flag_enums]
    own = [band for band in bands if not every[band - 1]]
    return own + [band for band in bands if every[band - 1] == ["per_dataset"]][:1]


def masked_out(
    raster: Any, bands: Sequence[int], window: Window, shape: tuple[int, int] | None = None
) -> Any:
    """Where a mask band hides any of `bands`; False if there is none."""
    if not bands or not (masked := bands_with_masks(raster, bands)):
        return False
    return (raster.read_masks(masked, window=ranges(window), out_shape=shape) == 0).any(0)


def read_thinned(
    raster: Any,
    bands: Sequence[int],
    window: Window,
    shape: tuple[int, int],
    piece: tuple[int, int],
) -> np.ndarray:
    """A large window in `shape`, read a `piece` of about that many pixels at a time.

    In one call, GDAL would decode the whole file again for each band.
    """
    spans = []
    for span, count, length in zip(window, shape, piece, strict=True):
        first, side = span.start, span.stop - span.start
        cuts = [*range(0, count, max(length * count // side, 1)), count]
        spans.append(
            [
                (b - a, (first + a * side // count, first + b * side // count))
                for a, b in pairwise(cuts)
            ]
        )
    return np.block(
        [
            [
                raster.read(list(bands), window=(rows, columns), out_shape=(height, width))
                for width, columns in spans[1]
            ]
            for height, rows in spans[0]
        ]
    )


def sample_shape(height: int, width: int, side: int = _SAMPLED_SIDE) -> tuple[int, int]:
    """The same shape, made smaller if need be so that neither side exceeds `side`."""
    scale = min(1, side / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def nearest_on(
    grid: Grid, raster: Any, bands: Sequence[int] | None = None
) -> tuple[np.ma.MaskedArray, np.ndarray]:
    """`raster` at the centres of `grid`'s pixels, `(H, W, bands)`, and where it does not reach.

    The values are masked only where a mask band says so.
    """
    own, bands = Grid.of(raster), list(bands or raster.indexes)
    if (own.crs is None) != (grid.crs is None):
        raise InputError(f"{raster.name} can't be aligned with the scene: only one has a CRS.")
    with naming_errors(raster.name, "can't be aligned with the scene"):
        if (same := own.window_of(grid)) and not bands_with_masks(raster, bands):
            values = raster.read(bands, window=ranges(same)).transpose(1, 2, 0)
            return np.ma.array(values), np.zeros(values.shape[:2], bool)
        columns, rows = (np.floor(at).astype(np.int64) for at in own.centres_of(grid))
        outside = (rows < 0) | (rows >= own.height) | (columns < 0) | (columns >= own.width)
        if outside.all():
            return np.ma.zeros((*outside.shape, len(bands)), raster.dtypes[0]), outside
        rows, columns = rows.clip(0, own.height - 1), columns.clip(0, own.width - 1)
        top, left = int(rows.min()), int(columns.min())
        window = slice(top, int(rows.max()) + 1), slice(left, int(columns.max()) + 1)
        rows, columns, shape = rows - top, columns - left, None
        height, width = (span.stop - span.start for span in window)
        if height * width > _MOST_PIXELS:  # as for an overview of a whole scene
            shape = sample_shape(height, width, int(_MOST_PIXELS**0.5))
            rows, columns = rows * shape[0] // height, columns * shape[1] // width
        values = raster.read(bands, window=ranges(window), out_shape=shape)
        hidden = masked_out(raster, bands, window, shape)
    if rows.shape[1] == columns.shape[0] == 1:  # several times as fast
        values = values.take(rows[:, 0], 1).take(columns[0], 2)
    else:
        values = values[:, rows, columns]
    mask = np.ma.nomask if hidden is False else hidden[rows, columns, None].repeat(len(bands), 2)
    return np.ma.array(values.transpose(1, 2, 0), mask=mask), outside
