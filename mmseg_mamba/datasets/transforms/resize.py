from typing import Any

import numpy as np
from mmseg.datasets.transforms import Resize
from mmseg.registry import TRANSFORMS


@TRANSFORMS.register_module()
class AlignedResize(Resize):
    """MMSeg's `Resize`, with the labels kept on the picture.

    That one reads each new pixel's colour at its centre but its label at its top left corner, which
    teaches a network to draw every edge half a pixel too low and too far right.
    """

    def _resize_seg(self, results: dict[str, Any]) -> None:
        for key in results.get("seg_fields", []):
            for axis, size in enumerate(results["img"].shape[:2]):
                centres = (2 * np.arange(size) + 1) * results[key].shape[axis] // (2 * size)
                results[key] = results[key].take(centres, axis)
