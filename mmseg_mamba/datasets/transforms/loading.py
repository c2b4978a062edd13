"""The first steps of a pipeline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from ...geo.bands import Band, BandNames, BandRequest
from ...io.images import LoadedImage, pixel_type_of, read_image
from ...io.masks import read_labels
from ...utils.labels import IGNORED


def _swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    """MMSeg's own parts expect three bands in reverse order, and other counts as they are."""
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.shape[2:] == (3,) else pixels


def image_of(sample: Mapping[str, Any]) -> LoadedImage:
    """The image that a pipeline's loading step put in `sample`, whether ours or MMSeg's."""
    pixels = np.atleast_3d(sample["img"])
    pixels = pixels if sample.get("rgb") else _swap_red_and_blue(pixels)
    return LoadedImage(pixels, sample.get("pixel_type") or pixel_type_of(pixels.dtype))


def _region(results: dict[str, Any]) -> tuple[slice, ...]:
    return results["sample"].region() if "sample" in results else ()


@TRANSFORMS.register_module()
class LoadBands(BaseTransform):
    """Loads `img_path` with any bands and depth: uint8, or float32 with NaN for missing data.

    Three bands come as BGR, like MMSeg's own, so the preprocessor needs `bgr_to_rgb=True`.
    In a `FolderDataset` with `rgb=True` they stay in the file's order.

    Args:
        bands: Which to read, by name or from 1, unless the sample's folder says.
        band_count: How many the network takes; a grey photo is repeated to three.
        band_names, sensor: These choose the bands of a file that has names.
        obeys_tags: Apply each file's scale and offset. Training sets the last three.
    """

    def __init__(
        self,
        bands: Sequence[Band] | None = None,
        band_count: int = 3,
        band_names: Sequence[str] | None = None,
        sensor: str | None = None,
        obeys_tags: bool = False,
    ) -> None:
        names = BandNames(tuple(band_names), sensor) if band_names else None
        self.request = BandRequest(bands, band_count, names, obeys_tags)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        bands, nodata = results.get("bands") or self.request.bands, results.get("nodata")
        image = read_image(
            Path(results["img_path"]), self.request._replace(bands=bands, nodata=nodata)
        )
        image = image._replace(pixels=np.ascontiguousarray(image.pixels[_region(results)]))
        results["img"] = image.pixels if results.get("rgb") else _swap_red_and_blue(image.pixels)
        results["img_shape"] = results["ori_shape"] = image.pixels.shape[:2]
        results["pixel_type"], results["missing"] = image.pixel_type, image.missing()
        return results


@TRANSFORMS.register_module()
class LoadLabels(BaseTransform):
    """Decodes a `FolderDataset` sample's mask by its legend; where the image has no data, 255.

    Without a mask it does nothing, so MMSeg's `inference_model` can run the test pipeline.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        missing = results.pop("missing", None)
        if "seg_map_path" in results:
            shapes = results["sample"].shapes if "sample" in results else None
            mask = read_labels(Path(results["seg_map_path"]), shapes, results.get("ori_shape", ()))
            labels = results["legend"].decode(mask)
            results["gt_seg_map"] = labels[_region(results)].copy()
            if missing is not None:
                results["gt_seg_map"][missing] = IGNORED
            results["seg_fields"].append("gt_seg_map")
        return results
