from pathlib import Path

import numpy as np
import pytest

from mmseg_mamba.io.shapes import Shape, Shapes

coco = pytest.importorskip("pycocotools.mask")


def test_outlines_cover_the_pixels_that_cocos_own_tools_give_them():
    random = np.random.default_rng(0)
    for _ in range(300):
        centres = random.uniform(-10, 70, (random.integers(1, 3), 1, 2))
        outlines = (centres + random.normal(0, 8, (len(centres), 6, 2))).astype(np.float32)
        parts = coco.frPyObjects(outlines.reshape(len(centres), -1).tolist(), 40, 60)
        drawn = Shapes((Shape.of_outlines(1, outlines),), (40, 60)).draw((), Path())
        np.testing.assert_equal(drawn, coco.decode(coco.merge(parts)))
