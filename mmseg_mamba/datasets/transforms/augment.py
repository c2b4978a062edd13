"""Resizing and augmentation that are right for any number of bands and any depth."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.datasets.transforms import Resize
from mmseg.registry import TRANSFORMS

from ...utils.labels import IGNORED


def _perhaps(spread: float) -> float:
    """A random change: zero half the time, else uniform from `-spread` to `spread`."""
    return np.random.uniform(-spread, spread) if np.random.rand() < 0.5 else 0.0


@TRANSFORMS.register_module()
class BandJitter(BaseTransform):
    """Colour jitter, as one matrix product. Each change is made half the time; the defaults are as
    strong as MMSeg's `PhotoMetricDistortion`. Saturation and hue change only with three bands.

    Args:
        brightness: The largest shift, as a share of 255; for deeper images, of twice a band's mean.
        contrast, saturation: The largest change of the factor, from 1.
        hue: The largest turn, in degrees.
    """

    def __init__(
        self,
        brightness: float = 0.125,
        contrast: float = 0.5,
        saturation: float = 0.5,
        hue: float = 36.0,
    ) -> None:
        self.brightness, self.contrast = brightness, contrast
        self.saturation, self.hue = saturation, hue

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        image = results["img"]
        pixels = np.atleast_3d(image)
        bands = pixels.shape[2]
        matrix = (1 + _perhaps(self.contrast)) * (self._recolour() if bands == 3 else np.eye(bands))
        eight_bit = image.dtype == np.uint8 or results.get("pixel_type") == "8-bit"
        full_scale = np.full(bands, 255.0)
        if not eight_bit:
            full_scale = 2 * np.nan_to_num(np.abs(pixels[::4, ::4], dtype=np.float64)).mean((0, 1))
        shift = _perhaps(self.brightness) * full_scale
        # For integer types OpenCV rounds and saturates.
        jittered = cv2.transform(pixels, np.column_stack([matrix, shift])).reshape(image.shape)
        results["img"] = jittered.clip(0, 255) if eight_bit else jittered
        return results

    def _recolour(self) -> np.ndarray:
        """Scales each colour's distance from the grey axis, and turns it about that axis."""
        grey = np.full((3, 3), 1 / 3)
        quarter_turn = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
        angle = np.radians(_perhaps(self.hue))
        turned = np.cos(angle) * (np.eye(3) - grey) + np.sin(angle) * quarter_turn
        return grey + (1 + _perhaps(self.saturation)) * turned


@TRANSFORMS.register_module()
class BandRotate(BaseTransform):
    """With probability `prob`, turns the sample about its centre by up to `degree` either way.

    It is also moved by up to `shift` of each side. The corners that come into view get `pad_val`
    in every band, and are ignored in the masks.
    """

    def __init__(
        self,
        prob: float = 0.5,
        degree: float = 180.0,
        pad_val: float | Sequence[float] = 0,
        shift: float = 0.0,
    ) -> None:
        self.prob, self.degree, self.pad_val, self.shift = prob, degree, pad_val, shift

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if np.random.rand() >= self.prob:
            return results
        image = results["img"]
        height, width = image.shape[:2]
        angle = np.random.uniform(-self.degree, self.degree)
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
        matrix[:, 2] += np.random.uniform(-self.shift, self.shift, 2) * (width, height)

        def turn(array: np.ndarray, interpolation: int, border: int) -> np.ndarray:
            return cv2.warpAffine(array, matrix, (width, height), None, interpolation, border)

        inside = turn(np.ones((height, width), np.uint8), cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
        results["img"] = turn(image, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE).reshape(image.shape)
        results["img"][inside == 0] = self.pad_val
        for key in results.get("seg_fields", []):
            results[key] = turn(results[key], cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)
            results[key][inside == 0] = IGNORED
        return results


@TRANSFORMS.register_module()
class AlignedResize(Resize):
    """MMSeg's `Resize`, with the labels kept on the image.

    That one reads each new pixel's colour at its centre but its label at its top left corner, which
    teaches a network to draw every edge half a pixel too low and too far right.
    """

    def _resize_seg(self, results: dict[str, Any]) -> None:
        for key in results.get("seg_fields", []):
            for axis, size in enumerate(results["img"].shape[:2]):
                centres = (2 * np.arange(size) + 1) * results[key].shape[axis] // (2 * size)
                results[key] = results[key].take(centres, axis)


@TRANSFORMS.register_module()
class QuarterTurn(BaseTransform):
    """Turns a square sample by a random multiple of 90 degrees, and any other by 0 or 180."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        height, width = results["img"].shape[:2]
        turns = np.random.randint(4) if height == width else 2 * np.random.randint(2)
        for key in "img", *results.get("seg_fields", []):
            results[key] = np.ascontiguousarray(np.rot90(results[key], turns))
        return results
