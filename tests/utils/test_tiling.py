import itertools
import tracemalloc

import numpy as np
import pytest

from mmseg_mamba.utils.tiling import blend, plan_axis


def blended(picture, tile, stride, model=lambda x: x):
    rows, columns = (plan_axis(side, tile, stride) for side in picture.shape[1:])
    tiles = (model(picture[:, r, c]) for r, c in itertools.product(rows.spans(), columns.spans()))
    out, covered = np.zeros_like(picture), np.zeros(picture.shape[1:], int)
    for top, left, block in blend(rows, columns, tiles):
        where = np.s_[top : top + block.shape[1], left : left + block.shape[2]]
        out[:, where[0], where[1]] = block
        covered[where] += 1
    assert (covered == 1).all()
    return out


@pytest.mark.parametrize("seed", range(30))
def test_a_per_pixel_model_gives_the_untiled_result(seed):
    random = np.random.default_rng(seed)
    picture = random.random((2, *random.integers(1, 50, 2)), np.float32)
    np.testing.assert_allclose(blended(picture, *random.integers(1, 20, 2).tolist()), picture, 1e-5)


def test_a_model_that_spoils_tile_borders_leaves_no_seam():
    def spoil(tile):
        return np.pad(tile[:, 16:-16, 16:-16], [(0, 0), (16, 16), (16, 16)], constant_values=1e6)

    picture = np.random.default_rng(0).random((1, 700, 900), np.float32)
    inner = np.s_[:, 16:-16, 16:-16]
    np.testing.assert_allclose(blended(picture, 256, 192, spoil)[inner], picture[inner], 1e-5)


def test_memory_does_not_grow_with_the_height():
    def peak(height):
        rows, columns = plan_axis(height, 64, 48), plan_axis(2000, 64, 48)
        tracemalloc.start()
        for _ in blend(rows, columns, itertools.repeat(np.ones((2, 64, 64), np.float32))):
            pass
        _, highest = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return highest

    assert peak(3200) < 1.25 * peak(320)
