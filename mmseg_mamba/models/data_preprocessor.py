from typing import Any, Literal

from mmseg.models import SegDataPreProcessor

from ..registry import register_part
from ..utils.errors import InputError


@register_part
class BandPreProcessor(SegDataPreProcessor):
    """MMSeg's preprocessor for any bands. Missing pixels arrive as NaN and leave as zero.

    Three bands arrive as BGR, as in MMSeg, unless their samples are marked `rgb`.

    Args:
        scaling: How training fills in `mean` and `std` when they are not given. "standard" gives
            each band zero mean and unit variance; "unit" maps the range of values onto [0, 1].
            "imagenet" is what pretrained encoders expect of 8-bit RGB, and else "standard".
    """

    channel_conversion: bool

    def __init__(
        self, scaling: Literal["standard", "unit", "imagenet"] = "standard", **mmseg_settings: Any
    ) -> None:
        super().__init__(**mmseg_settings)
        if scaling not in ("standard", "unit", "imagenet"):
            raise ValueError(f"scaling must be 'standard', 'unit' or 'imagenet', not {scaling!r}.")
        self.network_takes_rgb = bool(self.channel_conversion)

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        if not self._enable_normalize:
            raise InputError(
                "This config leaves the normalisation to be learnt in training. "
                "Use resolved_config.py from the run's work dir."
            )
        samples = data.get("data_samples")
        arrives_as_rgb = bool(samples and samples[0].get("rgb"))
        self.channel_conversion = arrives_as_rgb != self.network_takes_rgb
        may_be_missing = any(image.is_floating_point() for image in data["inputs"])
        data = super().forward(data, training)
        if may_be_missing:
            data["inputs"].nan_to_num_(0.0)
        return data
