"""Brings a user's pixels to the bands and scale that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from ..geo.bands import Band, BandRequest, common_name
from ..geo.scaling import are_fractions
from ..geo.source import fill_notice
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

    @cached_property
    def _expects_fractions(self) -> bool:
        means = np.array(self.spec.band_means or [])
        return self.spec.pixel_type == FLOATING and are_fractions(means)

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
                self.spec.band_units
                if wanted == INTEGER
                else encoding.scaling and encoding.scaling.units
            )
            if units:
                factor = np.array(units, np.float32)
                factor **= encoding.holds_fractions - self._expects_fractions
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
        *tags, units = np.array(encoding.scaling)
        scale, offset = np.array(tags) / (units if self._expects_fractions else 1)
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
        warnings, encoding = [], sample.encoding
        if encoding and encoding.fill is not None:
            warnings.append(fill_notice(encoding.fill))
        names = encoding.names if encoding else None
        colours = [common_name(name, names.sensor) for name in names.names] if names else []
        takes_rgb = self.spec.pixel_type == EIGHT_BIT and not (
            self.spec.band_names or self.spec.bands
        )
        if takes_rgb and self.bands is None and colours == ["blue", "green", "red"]:
            warnings.append("it is read as blue, green and red; for RGB, give --bands 3 2 1")
        step = max(sample.pixels.shape[:2]) // _SAMPLED_SIDE + 1
        pixels = sample.pixels[::step, ::step].reshape(-1, self.spec.band_count)
        pixels = pixels[~np.isnan(pixels[:, 0])]
        if self.spec.band_means is None or not len(pixels):
            return warnings
        means = pixels.mean(0, np.float64)
        numbers = self.request.bands or range(1, len(means) + 1)
        labels = names.names if names and len(names.names) == len(means) else numbers
        unusual = self._unusual(means, labels)
        is_in_order = self.request.names or (takes_rgb and colours == ["red", "green", "blue"])
        if not (names and is_in_order):  # or their names vouch for it
            unusual += self._swapped(means, labels)
        return warnings + unusual + self._better_scaling(sample, means, bool(unusual))

    def _deviations_off(self, means: np.ndarray) -> np.ndarray:
        deviations = np.maximum(self.spec.band_deviations or 0, 1e-12)
        return (means - np.array(self.spec.band_means)) / deviations

    def _unusual(self, means: np.ndarray, labels: Sequence[Band]) -> list[str]:
        usual, deviations = (
            self.spec.band_means or (),
            self.spec.band_deviations or [0] * len(means),
        )
        return [
            f"band {labels[i]} averages {means[i]:.4g}; "
            f"in training, {usual[i]:.4g} ± {deviations[i]:.3g}"
            for i, off in enumerate(self._deviations_off(means))
            if abs(off) > _FAR
        ]

    def _swapped(self, means: np.ndarray, labels: Sequence[Band]) -> list[str]:
        warnings = []
        # How unevenly the bands differ from training. A brighter scene moves them all alike.
        misfit = self._deviations_off(means).std()
        for i, j in combinations(range(len(means)), 2) if misfit > 0.4 else ():
            swapped = means.copy()
            swapped[[i, j]] = means[[j, i]]
            if self._deviations_off(swapped).std() < misfit / 3:
                warnings.append(f"bands {labels[i]} and {labels[j]} look swapped")
        return warnings

    def _better_scaling(
        self, sample: LoadedImage, means: np.ndarray, is_unusual: bool
    ) -> list[str]:
        """Say so if the file's tags would suit a model that ignores them, or don't suit one."""

        def distance(values: np.ndarray) -> float:
            return float(np.abs(self._deviations_off(values)).mean())

        scaling, advice = (
            sample.encoding and sample.encoding.scaling,
            self._advice_from_tags(sample),
        )
        if advice and (tags := self._unapplied_tags(sample)):
            return [advice] if distance(means * tags[0] + tags[1]) < distance(means) else []
        if is_unusual and scaling and self.request.scaled:
            stored = (means - scaling.offsets) / scaling.scales
            if distance(stored) < distance(means) / 2:
                return [
                    "its stored values suit the model better than its tags do; --scale 1 reads them"
                ]
        return []
