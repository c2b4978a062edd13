"""`predict water-index`: a water map with no model and no labels."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..geo.bands import Band, BandNames, BandRequest, common_name
from ..geo.grid import shape_of
from ..geo.rasters import sample_shape
from ..geo.scaling import REFLECTANCE_UNIT, are_fractions
from ..geo.source import SceneSource, open_source
from ..geo.vectors import Polygons
from ..input_spec import InputSpec
from ..io.drawing import default_palette
from ..io.image_files import is_raster
from ..io.images import EIGHT_BIT, FLOATING, image_of_source, pixel_type_of
from ..utils.errors import InputError
from .backends.water_index import INDEX_BANDS, WaterIndexBackend
from .input_adapter import InputAdapter
from .scene import Scene, SceneOptions, open_scene

WATER_INDEX = "water-index"

_BLOCK = 512
# What so many numbers after --bands stand for.
_BY_COUNT = {
    2: ("green", "nir"),
    3: ("green", "nir", "swir1"),
    4: ("blue", "green", "red", "nir"),
    5: ("blue", "green", "nir", "swir1", "swir2"),
    6: ("blue", "green", "red", "nir", "swir1", "swir2"),
}


def _needs_infrared(path: Path) -> InputError:
    return InputError(
        f"{path} has no green and infrared bands, which a water index needs. For RGB, train a "
        "model: see `mmseg-mamba tile` and `mmseg-mamba train`."
    )


@dataclass(frozen=True)
class WaterIndex:
    """Maps scenes as a `Predictor` does. The settings are `InputAdapter`'s."""

    bands: Sequence[Band] | None = None
    scale: Sequence[float] | None = None
    offset: Sequence[float] | None = None
    nodata: float | None = None

    @property
    def classes(self) -> list[str]:
        return ["land", "water"]

    @property
    def palette(self) -> list[list[int]]:
        return default_palette(self.classes)

    def open_scene(self, path: Path, options: SceneOptions) -> AbstractContextManager[Scene]:
        if not is_raster(path):
            raise _needs_infrared(path)
        numbers, offered = self._offered(path)
        for needed in INDEX_BANDS:
            places = [offered.place_of(name, None) for name in needed]
            if None not in places:
                break
        else:
            raise _needs_infrared(path)
        chosen = [place for place in places if place is not None]

        def of_chosen(values: Sequence[float] | None) -> Sequence[float] | None:
            return [values[i] for i in chosen] if values and len(values) == len(numbers) else values

        spec = InputSpec(len(needed), obeys_tags=True, tile=[_BLOCK] * 2, stride=[_BLOCK] * 2)
        adapter = InputAdapter(
            spec,
            [numbers[i] for i in chosen],
            of_chosen(self.scale),
            of_chosen(self.offset),
            self.nodata,
        )
        return open_scene(path, adapter.request, options, partial(_thresholded, needed, adapter))

    def _offered(self, path: Path) -> tuple[list[int], BandNames]:
        """The numbers of the bands to choose from, and their names."""
        with open_source(path) as source:
            numbers, names = source.bands, source.names
            is_photo = source.dtype == np.uint8 and len(numbers) <= 3
        given = self.bands
        if given is None:
            if names:
                return numbers, names
            if is_photo or len(numbers) < 2:
                raise _needs_infrared(path)
            raise InputError(
                f"The bands of {path} have no names. Give those of green and near-infrared, as in "
                "--bands 2 4, or name them all in order, as in --bands blue green red nir."
            )
        if not names and len(given) == len(numbers) and (named := _as_names(given)):
            return numbers, named
        with open_source(path, BandRequest(given)) as source:
            if source.names and any(
                common_name(n, source.names.sensor) for n in source.names.names
            ):
                return source.bands, source.names
            if len(given) not in _BY_COUNT:
                raise InputError(f"{WATER_INDEX} takes 2 to 6 band numbers, not {len(given)}.")
            return source.bands, BandNames(_BY_COUNT[len(given)])


def _as_names(bands: Sequence[Band]) -> BandNames | None:
    names = [band for band in bands if isinstance(band, str)]
    return BandNames.of(names, []) if len(names) == len(bands) else None


def _thresholded(
    bands: Sequence[str],
    adapter: InputAdapter,
    source: SceneSource,
    options: SceneOptions,
    aoi: Polygons | None,
) -> Scene:
    raw = image_of_source(source, None, sample_shape(*shape_of(source.focus)))
    # An index takes any type of pixel as it is.
    is_rescaled = adapter.scale is not None or adapter.offset is not None
    adapter = replace(
        adapter, spec=replace(adapter.spec, pixel_type=FLOATING if is_rescaled else raw.pixel_type)
    )
    sample = adapter.convert(raw, source.path).pixels.reshape(-1, len(bands))
    sample = sample[~np.isnan(sample[:, 0])]
    unit = (
        None
        if pixel_type_of(source.dtype) == EIGHT_BIT
        else 1
        if are_fractions(sample)
        else REFLECTANCE_UNIT
    )
    backend = WaterIndexBackend(bands, sample, unit)
    scene = Scene(backend, adapter, source, options, aoi)
    scene.method = f"{backend.name} above {backend.limit:.2f}"
    return scene
