import numpy as np
import pytest
from scipy import ndimage

from mmseg_mamba.geo.sieve import sieved


def whole_mask_sieve(mask, smallest):
    mask = mask.copy()
    for value in sorted(set(np.unique(mask)) - {255}, key=lambda v: (v == 0, v)):
        regions, count = ndimage.label(mask == value)
        for number in np.flatnonzero(
            np.bincount(regions.ravel(), minlength=count + 1)[1:] < smallest
        ):
            own, padded = np.pad(regions == number + 1, 1), np.pad(mask, 1, constant_values=255)
            around = [padded[np.roll(own, step, axis)] for step in (-1, 1) for axis in (0, 1)]
            votes = np.bincount(np.concatenate(around), minlength=256)
            votes[[value, 255]] = 0
            mask[own[1:-1, 1:-1]] = votes.argmax() if votes.any() else value
    return mask


@pytest.mark.parametrize("seed", range(20))
def test_strips_give_what_the_whole_mask_gives(seed):
    random = np.random.default_rng(seed)
    values = [[0, 1], [0, 0, 0, 1, 1, 255], [0, 0, 1, 2, 3]][seed % 3]
    mask = random.choice(values, random.integers(1, 40, 2)).astype(np.uint8)
    height, smallest = random.integers(1, 12), random.integers(2, 30)
    found = sieved(lambda: np.split(mask, range(height, len(mask), height)), smallest)
    assert np.array_equal(np.vstack(list(found)), whole_mask_sieve(mask, smallest))
