"""Brings a user's pixels to the bands and scale that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..input_spec import InputSpec
from ..io.images import LoadedImage
from ..utils.errors import InputError

_SAMPLED_SIDE = 48
_FAR = 1.5  # deviations of the training pixels


@dataclass(frozen=True)
class InputAdapter:
    """`bands` count from 1. With `scale` or `offset`, a value becomes `value * scale + offset`."""

    spec: InputSpec
    bands: Sequence[int] | None
    scale: Sequence[float] | None = None
    offset: Sequence[float] | None = None

    def __post_init__(self) -> None:
        count = self.spec.band_count
        if self.bands is not None and (len(self.bands) != count or min(self.bands) < 1):
            raise InputError(f"The model needs {count} band(s), from 1, not {list(self.bands)}.")
        for name, values in ("scale", self.scale), ("offset", self.offset):
            if values is not None and (
                len(values) not in (1, count) or not np.isfinite(values).all()
            ):
                raise InputError(f"The {name} must be one number or {count}, not {list(values)}.")

    def convert(self, image: LoadedImage, source: object) -> LoadedImage:
        """`image`, which has the model's bands, on the model's scale."""
        wanted = self.spec.pixel_type
        if self.scale is not None or self.offset is not None:
            scale, offset = (
                np.array(v, np.float32) for v in (self.scale or [1], self.offset or [0])
            )
            pixels = image.pixels * scale + offset
            return LoadedImage(pixels.clip(0, 255) if wanted == "8-bit" else pixels, wanted)
        if image.pixel_type != wanted:
            raise InputError(
                f"{source} has {image.pixel_type} pixels, but the model was trained on {wanted} "
                "ones. Map them to that scale with --scale and --offset (in Python, scale=)."
            )
        return image

    def warnings(self, sample: LoadedImage) -> list[str]:
        """Describe how a converted image differs from the training data."""
        step = max(sample.pixels.shape[:2]) // _SAMPLED_SIDE + 1
        pixels = sample.pixels[::step, ::step].reshape(-1, self.spec.band_count)
        pixels = pixels[~np.isnan(pixels[:, 0])]
        if self.spec.band_means is None or not len(pixels):
            return []
        means, usual = pixels.mean(0, np.float64), np.array(self.spec.band_means)
        deviations = np.maximum(self.spec.band_deviations or 0, 1e-12)
        numbers = list(self.bands or range(1, len(means) + 1))
        warnings = [
            f"band {number} averages {mean:.4g}; in training, {typical:.4g} ± {deviation:.3g}"
            for number, mean, typical, deviation in zip(
                numbers, means, usual, deviations, strict=True
            )
            if abs(mean - typical) > _FAR * deviation
        ]

        def misfit(values: np.ndarray) -> float:
            """How unevenly the bands differ from training. A brighter scene moves them all
            alike."""
            return float(np.std((values - usual) / deviations))

        for i, j in combinations(range(len(means)), 2):
            swapped = means.copy()
            swapped[[i, j]] = means[[j, i]]
            if misfit(means) > 0.4 and misfit(swapped) < misfit(means) / 3:
                warnings.append(f"bands {numbers[i]} and {numbers[j]} look swapped")
        return warnings
