"""The first steps of a pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from ..legend import IGNORED
from ..masks import read_mask
from ..pictures import read_picture


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    """Three bands travel through MMSeg's pipelines in reverse order; other counts as they are."""
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.shape[2:] == (3,) else pixels


def _region(results: dict[str, Any]) -> tuple[slice, ...]:
    return results["sample"].region() if "sample" in results else ()


@TRANSFORMS.register_module()
class LoadBands(BaseTransform):
    """Loads `img_path` with any bands and depth: uint8, or float32 with NaN for missing data.

    Three bands come as BGR, like MMSeg's own, so the preprocessor needs `bgr_to_rgb=True`.

    Args:
        bands: Which to read, from 1, unless the sample's folder says.
        band_count: How many the network takes; a grey photo is repeated to three.
    """

    def __init__(self, bands: Sequence[int] | None = None, band_count: int = 3) -> None:
        self.bands, self.band_count = bands, band_count

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        bands = results.get("bands") or self.bands
        picture = read_picture(Path(results["img_path"]), bands, self.band_count)
        picture = picture._replace(pixels=np.ascontiguousarray(picture.pixels[_region(results)]))
        results["img"] = swap_red_and_blue(picture.pixels)
        results["img_shape"] = results["ori_shape"] = picture.pixels.shape[:2]
        results["pixel_type"], results["missing"] = picture.pixel_type, picture.missing()
        return results


@TRANSFORMS.register_module()
class LoadLabels(BaseTransform):
    """Decodes a `FolderDataset` sample's mask by its legend; where the image has no data, 255.

    Without a mask it does nothing, so MMSeg's `inference_model` can run the test pipeline.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        missing = results.pop("missing", None)
        if "seg_map_path" in results:
            labels = results["legend"].decode(read_mask(Path(results["seg_map_path"])))
            results["gt_seg_map"] = labels[_region(results)].copy()
            if missing is not None:
                results["gt_seg_map"][missing] = IGNORED
            results["seg_fields"].append("gt_seg_map")
        return results
