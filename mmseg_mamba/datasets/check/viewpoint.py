"""What a dataset's images show of their viewpoint, and of the detail that they need."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from .reading import Reading

_SMALLEST_FRAME, _LEAST_FRAME_RATIO, _MOST_FRAME_RATIO = 320, 1.2, 2.5
# A class must cover this much more of one half than of the other, and by so many standard errors.
_LEAST_LEAN, _LEAST_CERTAINTY, _FEWEST_IMAGES = 0.15, 5, 4
_SMALL_SHARE = 0.02


def camera_evidence(readings: Sequence[Reading]) -> str | None:
    """Why these images seem to be a camera's frames, or None if they do not."""
    if any(reading.pixel_size is not None for reading in readings):
        return None
    if _has_top_and_bottom(readings):
        return "the images have other classes at the top than at the bottom"
    ((height, width), count), *_ = Counter(tuple(r.shape) for r in readings).most_common()
    has_frame_shape = _LEAST_FRAME_RATIO <= width / height <= _MOST_FRAME_RATIO
    if has_frame_shape and width >= _SMALLEST_FRAME and count >= 0.9 * len(readings):
        return "the images share one wide shape"
    return None


def are_cut_outs(readings: Sequence[Reading]) -> bool:
    """Whether the images' sizes differ so much that each seems cut to fit its own subject."""
    if len(readings) < _FEWEST_IMAGES or any(r.pixel_size is not None for r in readings):
        return False
    small, large = np.percentile([max(reading.shape) for reading in readings], [10, 90])
    return bool(large >= 2 * small)


def has_small_class(readings: Sequence[Reading]) -> bool:
    """Whether a class covers so few pixels that shrinking the images may lose it."""
    pixels = np.sum([reading.class_pixels for reading in readings if any(reading.class_pixels)], 0)
    return bool(((pixels > 0) & (pixels < _SMALL_SHARE * pixels.sum())).any())


def _has_top_and_bottom(readings: Sequence[Reading]) -> bool:
    labelled = [r for r in readings if r.upper_class_pixels and any(r.class_pixels)]
    if len(labelled) < _FEWEST_IMAGES:
        return False
    whole = np.array([reading.class_pixels for reading in labelled])
    upper = np.array([reading.upper_class_pixels for reading in labelled])
    leans = (upper - (whole - upper)) / (whole.sum(1, keepdims=True) / 2)
    lean, error = np.abs(leans.mean(0)), leans.std(0, ddof=1) / np.sqrt(len(leans))
    return bool(((lean > _LEAST_LEAN) & (lean > _LEAST_CERTAINTY * error)).any())
