"""From a file's stored values to those that a model reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

UNSCALED = 1.0, 0.0
# Whole numbers that are tagged with so small a scale are reflectance. They are read as reflectance
# x 10,000, which is how untagged scenes hold it, so that either kind suits the same model.
REFLECTANCE_UNIT, _REFLECTANCE_SCALE = 10_000, 1e-3
_LARGEST_FRACTION = 10


def scaling_of(raster: Any, band: int) -> tuple[float, float]:
    """The scale and offset: GDAL's, or else those in netCDF's spelling, as xarray and HLS write."""
    own = raster.scales[band - 1], raster.offsets[band - 1]
    if own != UNSCALED:
        return own
    tags = raster.tags() | raster.tags(band)
    try:
        return float(tags.get("scale_factor", 1)), float(tags.get("add_offset", 0))
    except ValueError:
        return own


class Scaling(NamedTuple):
    """For each band: a value is `stored * scale + offset`, which is the physical one x `unit`."""

    scales: Sequence[float]
    offsets: Sequence[float]
    units: Sequence[int]

    @classmethod
    def of(cls, raster: Any, bands: Sequence[int]) -> "Scaling | None":
        """None if none of the bands is tagged."""
        tagged = [scaling_of(raster, band) for band in bands]
        if set(tagged) == {UNSCALED}:
            return None
        found = []
        for band, (scale, offset) in zip(bands, tagged, strict=True):
            is_wide = raster.dtypes[band - 1] in ("int16", "uint16", "int32", "uint32")
            unit = REFLECTANCE_UNIT if is_wide and 0 < scale <= _REFLECTANCE_SCALE else 1
            # Rounded, so that a scale of 0.0001 gives exactly the stored values.
            found.append((float(f"{scale * unit:.7g}"), float(f"{offset * unit:.7g}"), unit))
        return cls(*map(list, zip(*found, strict=True)))

    @property
    def is_usable(self) -> bool:
        return all(self.scales) and bool(np.isfinite([self.scales, self.offsets]).all())

    def apply(self, stored: np.ndarray) -> np.ndarray:
        """To `(bands, H, W)`."""
        scales, offsets = np.array([self.scales, self.offsets], np.float32)[..., None, None]
        with np.errstate(over="ignore"):  # of a nodata value
            return stored.astype(np.float32) * scales + offsets


def are_fractions(values: np.ndarray) -> bool:
    """Whether values are on the scale of reflectance, and not of reflectance x 10,000."""
    return bool(values.size and np.median(np.abs(values)) < _LARGEST_FRACTION)
