"""Tells water by a spectral index, with a threshold that is taken from the scene."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

# What each index needs, the best first. AWEI's bands let MNDWI be checked against shadow.
INDEX_BANDS = (
    ("blue", "green", "nir", "swir1", "swir2"),
    ("green", "nir", "swir1"),
    ("green", "swir1"),
    ("green", "nir"),
)

# Between these lies the gap between land and water, whatever a scene holds; so a scene with only
# one of the two can't be split down its middle.
_THRESHOLDS = {"MNDWI": (0.0, 0.2), "NDWI": (-0.1, 0.3)}
_LIKELIEST, _SMOOTHING = 0.05, 0.03
_LEAST_AWEI = -0.1
# In reflectance. Cloud and bright roofs exceed the first, and snow the second.
_BRIGHTEST = {"swir1": 0.15, "nir": 0.35}
# A scene with nothing darker than this is not in reflectance. Landsat's counts start at 5000.
_DARKEST = 0.48
_STEEPNESS = 20.0  # logits for each unit of the index; it shapes the confidence only


def _contrast(wet: np.ndarray, dry: np.ndarray) -> np.ndarray:
    """From -1 to 1. What is black in both is the darkest of water."""
    return (wet - dry + 1e-12) / (wet + dry + 1e-12)


class WaterIndexBackend:
    """An `InferenceBackend` for `bands`, one of `INDEX_BANDS`.

    Args:
        sample: `(pixels, bands)` of the scene, none of them missing.
        unit: The value of a reflectance of 1, if the pixels may be reflectance.
    """

    device, precision, blank = torch.device("cpu"), "float32", 0.0
    out_channels, align_corners, is_per_pixel = 1, False, True
    threshold: float | None = None  # of the probability

    def __init__(self, bands: Sequence[str], sample: np.ndarray, unit: float | None) -> None:
        self.bands, self.name = list(bands), "MNDWI" if "swir1" in bands else "NDWI"
        values = self._by_name(sample)
        darkest = (
            np.percentile(values["swir1"], 0.1) if "swir1" in bands and len(sample) else np.inf
        )
        self.unit = unit if unit and darkest < _DARKEST * unit else None
        self.limit = self._emptiest(self._index(values)[self._plausibility(values) > 0])

    def _by_name(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        # Corrected reflectance can dip below zero over water, which would turn an index over.
        return {
            name: np.maximum(pixels[..., i], 0, dtype=np.float32)
            for i, name in enumerate(self.bands)
        }

    def _index(self, values: dict[str, np.ndarray]) -> np.ndarray:
        return _contrast(values["green"], values["swir1" if self.name == "MNDWI" else "nir"])

    def _plausibility(self, values: dict[str, np.ndarray]) -> np.ndarray:
        """Below 0 where a pixel can't be water, whatever its index."""
        margin = np.full_like(values["green"], np.inf)
        if "blue" in values:  # AWEI with Feyisa's weights for shadow, over its terms' sum
            wet = values["blue"] + 2.5 * values["green"]
            dry = 1.5 * (values["nir"] + values["swir1"]) + 0.25 * values["swir2"]
            margin = _contrast(wet, dry) - _LEAST_AWEI
        for name in _BRIGHTEST.keys() & values.keys() if self.unit else ():
            margin = np.minimum(margin, 1 - values[name] / (_BRIGHTEST[name] * (self.unit or 1)))
        return margin

    def _emptiest(self, index: np.ndarray) -> float:
        """The threshold that the fewest pixels lie near; of equal ones, the likeliest."""
        low, high = _THRESHOLDS[self.name]
        counts, edges = np.histogram(index, 400, (-1, 1))
        candidates = np.linspace(low, high, round((high - low) * 100) + 1)
        nearness = np.exp(
            -0.5 * ((candidates[:, None] - (edges[1:] + edges[:-1]) / 2) / _SMOOTHING) ** 2
        )
        crowding = nearness @ counts + 1
        return float(candidates[np.argmin(crowding * (1 + 20 * (candidates - _LIKELIEST) ** 2))])

    def prepare(self, images: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)

    def __call__(self, inputs: Tensor) -> Tensor:
        values = self._by_name(inputs.permute(0, 2, 3, 1).numpy())
        margin = np.minimum(
            self._index(values) - np.float32(self.limit), self._plausibility(values)
        )
        return torch.from_numpy(np.nan_to_num(_STEEPNESS * margin, copy=False))[:, None]

    coarse = __call__
