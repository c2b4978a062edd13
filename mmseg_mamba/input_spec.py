"""What a model expects of its input: bands, pixel type, normalisation and size rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import mmcv

from .geo.bands import Band, BandNames, BandRequest

Size = Sequence[int]  # height, width


@dataclass(frozen=True)
class InputSpec:
    """Training builds this once from the recipe and the data. Pipelines and predictions obey it."""

    band_count: int = 3
    pixel_type: str = "8-bit"
    bands: Sequence[Band] | None = None  # of a file with no names; None is all but alpha
    bands_vary: bool = False  # the training folders chose different bands, so a caller must choose
    band_names: Sequence[str] | None = None  # these choose the bands of a file that has names
    sensor: str | None = None  # whose names those are
    obeys_tags: bool = False  # it reads values as their files' scale and offset say
    band_units: Sequence[float] | None = (
        None  # its values over the physical ones, if those are known
    )

    mean: Sequence[float] | None = None  # None leaves the values as they are
    std: Sequence[float] | None = None
    bgr: bool = False  # the network takes its three bands in reverse order

    resize: Size | None = None  # None is native scale
    keep_ratio: bool = False  # fit within `resize` instead of stretching to it
    tile: Size | None = None  # None runs the network on the whole image
    stride: Size | None = None
    size_divisor: int = 1  # the network's input is padded to a multiple of this
    min_size: Size = (0, 0)  # and to at least this
    pad_value: float = 0

    # What the training images were like.
    pixel_size: float | None = None  # in metres
    median_size: Size | None = None
    largest_size: Size | None = None
    band_means: Sequence[float] | None = None
    band_deviations: Sequence[float] | None = None
    held_out: str | None = None  # marks those that were not trained on, if we chose them

    def band_request(self) -> BandRequest:
        names = BandNames(tuple(self.band_names), self.sensor) if self.band_names else None
        return BandRequest(self.bands, self.band_count, names, self.obeys_tags)

    def network_size(self, height: int, width: int) -> tuple[int, int]:
        """The size at which the network sees a whole image."""
        if self.resize is None:
            return height, width
        if self.keep_ratio:
            return mmcv.rescale_size((width, height), tuple(self.resize))[::-1]
        return self.resize[0], self.resize[1]

    def with_mmseg_settings(self, network: Mapping[str, Any]) -> "InputSpec":
        """Take the normalisation, padding and tiles that an MMSeg model config states."""
        preprocessor = network.get("data_preprocessor") or {}
        padding, testing = preprocessor.get("test_cfg") or {}, network.get("test_cfg") or {}
        slides = testing.get("mode") == "slide"
        # MMSeg hands a preprocessor BGR, and either flag makes it reverse that.
        reverses = preprocessor.get("bgr_to_rgb") or preprocessor.get("rgb_to_bgr")
        return replace(
            self,
            mean=preprocessor.get("mean"),
            std=preprocessor.get("std"),
            bgr=self.band_count == 3 and not reverses,
            tile=testing["crop_size"] if slides else None,
            stride=testing["stride"] if slides else None,
            size_divisor=padding.get("size_divisor") or 1,
            min_size=padding.get("size") or (0, 0),
            pad_value=preprocessor.get("pad_val", 0),
        )

    def mmseg_test_cfg(self, stated: Mapping[str, Any] | None) -> dict[str, Any]:
        """A model's `test_cfg` with these tiles, and with whatever else it `stated`."""
        if self.tile is None:
            return {**(stated or {}), "mode": "whole"}
        return {**(stated or {}), "mode": "slide", "crop_size": self.tile, "stride": self.stride}
