"""Brings a user's pixels to the bands and scale that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from ..geo.bands import Band, BandRequest
from ..geo.source import FRACTION_LIMIT, fill_notice
from ..input_spec import InputSpec
from ..io.images import EIGHT_BIT, FLOATING, INTEGER, LoadedImage
from ..utils.errors import InputError

_SAMPLED_SIDE = 48
_FAR = 1.5  # deviations of the training pixels


@dataclass(frozen=True)
class InputAdapter:
    """The user's own settings, each in place of what the model or a file says.

    With `scale` or `offset`, a stored value becomes `value * scale + offset`.
    """

    spec: InputSpec
    bands: Sequence[Band] | None = None
    scale: Sequence[float] | None = None
    offset: Sequence[float] | None = None
    nodata: float | None = None

    def __post_init__(self) -> None:
        count, bands = self.spec.band_count, self.bands
        if bands is not None and (
            len(bands) != count or any(isinstance(b, int) and b < 1 for b in bands)
        ):
            raise InputError(f"The model needs {count} band(s), from 1, not {list(bands)}.")
        for name, values in ("scale", self.scale), ("offset", self.offset):
            if values is not None and (
                len(values) not in (1, count) or not np.isfinite(values).all()
            ):
                raise InputError(f"The {name} must be one number or {count}, not {list(values)}.")

    @property
    def _rescales(self) -> bool:
        return self.scale is not None or self.offset is not None

    @cached_property
    def request(self) -> BandRequest:
        own = self.spec.band_request()
        own = own if self.bands is None else own._replace(bands=self.bands, names=None)
        return own._replace(scaled=own.scaled and not self._rescales, nodata=self.nodata)

    @property
    def _expects_fractions(self) -> bool:
        means = self.spec.band_means
        return (
            self.spec.pixel_type == FLOATING
            and means is not None
            and bool(np.median(np.abs(means)) < FRACTION_LIMIT)
        )

    def convert(self, image: LoadedImage, source: object) -> LoadedImage:
        """`image`, which has the model's bands, on the model's scale."""
        wanted, encoding = self.spec.pixel_type, image.encoding
        if self._rescales:
            scale, offset = (
                np.array(v, np.float32) for v in (self.scale or [1], self.offset or [0])
            )
            pixels = image.pixels * scale + offset
            pixels = pixels.clip(0, 255) if wanted == EIGHT_BIT else pixels
            return image._replace(pixels=pixels, pixel_type=wanted)
        if image.pixel_type == wanted:
            return image
        # Where tags give one side's units, the other side's size tells reflectance from counts.
        if encoding and self.spec.obeys_tags and {image.pixel_type, wanted} == {INTEGER, FLOATING}:
            units = (
                self.spec.band_units if wanted == INTEGER else encoding.scaling and encoding.units
            )
            if units:
                factor = np.array(units, np.float32)
                factor **= encoding.are_fractions - self._expects_fractions
                return image._replace(pixels=image.pixels * factor, pixel_type=wanted)
        advice = self._advice_from_tags(image) or "Map them to that scale with --scale and --offset"
        raise InputError(
            f"{source} has {image.pixel_type} pixels, but the model was trained on {wanted} "
            f"ones. {advice[0].upper()}{advice[1:]} (in Python, scale= and offset=)."
        )

    def _unapplied_tags(self, image: LoadedImage) -> tuple[np.ndarray, np.ndarray] | None:
        """The scale and offset of the image's tags, for a model that does not obey them."""
        encoding = image.encoding
        if not encoding or not encoding.scaling or self.spec.obeys_tags or self._rescales:
            return None
        scale, offset = np.array(encoding.scaling).T / (
            encoding.units if self._expects_fractions else 1
        )
        return scale, offset

    def _advice_from_tags(self, image: LoadedImage) -> str | None:
        if (tags := self._unapplied_tags(image)) is None or self.spec.pixel_type == EIGHT_BIT:
            return None
        scale, offset = (
            " ".join(
                np.format_float_positional(v, 10, trim="-")
                for v in (each[:1] if np.ptp(each) == 0 else each)
            )
            for each in tags
        )
        options = f"--scale {scale} " * (scale != "1") + f"--offset {offset}"
        return f"this model reads stored values; to obey the file's tags, give {options}"

    def warnings(self, sample: LoadedImage) -> list[str]:
        """What was assumed of a converted image, and how it differs from the training data."""
        fill = sample.encoding.fill if sample.encoding else None
        warnings = [] if fill is None else [fill_notice(fill)]
        step = max(sample.pixels.shape[:2]) // _SAMPLED_SIDE + 1
        pixels = sample.pixels[::step, ::step].reshape(-1, self.spec.band_count)
        pixels = pixels[~np.isnan(pixels[:, 0])]
        if self.spec.band_means is None or not len(pixels):
            return warnings
        means, usual = pixels.mean(0, np.float64), np.array(self.spec.band_means)
        deviations = np.maximum(self.spec.band_deviations or 0, 1e-12)
        names = sample.encoding.names.names if sample.encoding and sample.encoding.names else ()
        numbers = list(
            names if len(names) == len(means) else self.request.bands or range(1, len(means) + 1)
        )
        far = [
            f"band {number} averages {mean:.4g}; in training, {typical:.4g} ± {deviation:.3g}"
            for number, mean, typical, deviation in zip(
                numbers, means, usual, deviations, strict=True
            )
            if abs(mean - typical) > _FAR * deviation
        ]
        warnings += far

        def distance(values: np.ndarray) -> float:
            return float(np.abs((values - usual) / deviations).mean())

        if (tags := self._unapplied_tags(sample)) and distance(
            means * tags[0] + tags[1]
        ) < distance(means):
            warnings += filter(None, [self._advice_from_tags(sample)])
        elif far and self.request.scaled and sample.encoding and sample.encoding.scaling:
            scale, offset = np.array(sample.encoding.scaling).T
            if distance((means - offset) / scale) < distance(means) / 2:
                warnings.append(
                    "its stored values are more like the training data's than those that its "
                    "tags give; --scale 1 reads them"
                )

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
