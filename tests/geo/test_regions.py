import numpy as np
import pytest
from scipy import ndimage

from mmseg_mamba.geo.regions import regions_of


@pytest.mark.parametrize("seed", range(30))
def test_regions_are_those_of_a_flood_fill(seed):
    random = np.random.default_rng(seed)
    coarse = random.choice(np.uint8([0, 1, 2, 255])[: seed % 4 + 1], random.integers(1, 14, 2))
    mask = coarse.repeat(random.integers(1, 3, coarse.shape[1]), 1)
    zone = random.random(mask.shape) < 0.05
    expected = []
    for value in np.unique(mask):
        numbers, _ = ndimage.label(mask == value, np.ones((3, 3)))
        for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), 1):
            own, box = numbers == number, [columns.start, rows.start, columns.stop, rows.stop]
            expected.append((own.argmax(), value, own.sum(), box, (own & zone).any()))

    found = regions_of(mask)
    facts = found.values, found.pixels, found.boxes.tolist(), found.holding(np.flatnonzero(zone))
    assert list(zip(*facts, strict=True)) == [each[1:] for each in sorted(expected)]
