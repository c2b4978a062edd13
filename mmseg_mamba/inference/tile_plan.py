"""Decides in which tiles a model sees an image, from the image's size and nothing else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..input_spec import InputSpec, Size
from ..utils.errors import InputError
from ..utils.tiling import Axis, plan_axis, usual_stride

# For a model that does not record the size of its training images.
_DEFAULT_TILE, _DEFAULT_LARGEST = (512, 512), (4096, 4096)
_FRAME_RATIOS = (4 / 3, 3 / 2, 16 / 9)
_NARROWEST_FRAME, _WIDEST_FRAME = 640, 10_000


class TilePlan(NamedTuple):
    rows: Axis  # in the image's pixels
    columns: Axis
    network_size: tuple[int, ...]  # to which each tile is resized
    min_size: Size = (1, 1)  # and then padded
    sliding: tuple[Size, Size] | None = None  # the window and stride of a model that slides in it
    antialias: bool = False

    @property
    def tile_count(self) -> int:
        return len(self.rows.starts) * len(self.columns.starts)


def plan_whole(spec: InputSpec, shape: Sequence[int]) -> TilePlan:
    """The image as one tile."""
    rows, columns = map(plan_axis, shape, shape, shape)
    sliding = (spec.tile, spec.stride) if spec.tile and spec.stride else None
    return TilePlan(rows, columns, spec.network_size(*shape), sliding=sliding)


def plan_tiles(
    spec: InputSpec,
    shape: Sequence[int],
    zoom: float = 1.0,
    tile: int | None = None,
    stride: int | None = None,
) -> TilePlan:
    """Plan the tiles of an image of `shape`, which is to be resampled by `zoom`.

    `tile` and `stride` override the model's own, and are in the network's pixels.
    """
    zooms = np.full(2, zoom)
    if spec.resize is None and spec.tile is not None:
        sides, steps = np.array(spec.tile), np.array(spec.stride)
    elif zoom == 1 and tile is None and stride is None and _is_seen_whole(spec, shape):
        return plan_whole(spec, shape)
    else:  # each tile stands for one training image
        seen = spec.median_size or spec.resize or _DEFAULT_TILE
        sides = np.array(spec.network_size(*seen))
        steps, zooms = np.array([usual_stride(side) for side in sides]), zooms * sides / seen
    if tile is not None:
        sides, steps = np.full(2, tile), np.maximum(tile * steps // sides, 1)
    if stride is not None:
        if stride > sides.min():
            raise InputError(f"--stride {stride} would leave gaps between tiles of {sides.min()}.")
        steps = np.full(2, stride)

    spans, strides = (np.maximum(each / zooms, 1).round().astype(int) for each in (sides, steps))
    rows, columns = map(plan_axis, shape, spans.tolist(), strides.tolist())
    # Along a side on which the image is smaller than a tile, the scale stays and the size shrinks.
    covered = np.array([rows.tile, columns.tile])
    clipped = np.clip(covered * zooms, 1, sides).round().astype(int)
    size = tuple(np.where(covered == spans, sides, clipped).tolist())
    min_size = np.minimum(sides, spec.tile).tolist() if spec.tile else (1, 1)
    return TilePlan(rows, columns, size, min_size, antialias=zoom != 1)


def _is_seen_whole(spec: InputSpec, shape: Sequence[int]) -> bool:
    """Whether a model that was trained on whole images sees this one whole too.

    That scores best on images like the training ones, and on a camera's frames at any resolution.
    Any other image that is larger shows more ground, and shrinking it would lose the detail.
    """
    sides = np.sort(shape)
    if (sides <= np.sort(spec.largest_size or _DEFAULT_LARGEST)).all():
        return True
    if spec.median_size and (sides <= 1.5 * np.sort(spec.median_size)).all():
        return True
    if spec.pixel_size is not None:  # it was trained on maps, at one scale
        return False
    ratios = list(_FRAME_RATIOS)
    if spec.median_size and min(spec.median_size) < max(spec.median_size):
        ratios.append(max(spec.median_size) / min(spec.median_size))
    has_frame_ratio = np.isclose(sides[1] / sides[0], ratios, rtol=0.01).any()
    return bool(has_frame_ratio) and _NARROWEST_FRAME <= sides[1] <= _WIDEST_FRAME
