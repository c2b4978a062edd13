"""Runs an array or a scene through a network tile by tile, and yields its mask in blocks."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, product
from typing import Literal, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from ..geo.grid import Window
from ..io.images import LoadedImage
from ..models.logits import choose_classes, class_probabilities, logit_limit
from ..models.parts import resize_to
from ..models.segmentors.multi_view import multi_view_logits
from ..models.segmentors.tiled import padded_forward, tiled_logits
from ..utils.console import OnProgress
from ..utils.labels import IGNORED
from ..utils.tiling import blend
from .backends.base import InferenceBackend
from .tile_plan import TilePlan

_PIXELS_A_BATCH = {"cpu": 2**18, "cuda": 2**22}

Reader = Callable[[Window], LoadedImage]
# The chosen class's probability in percent, or `(classes, H, W)` of them all.
Extra = Literal["confidence", "probabilities", None]


class Block(NamedTuple):
    top: int
    left: int
    layers: list[np.ndarray]  # the classes and, if asked for, the `extra`


def mask_blocks(
    backend: InferenceBackend,
    plan: TilePlan,
    read: Reader,
    extra: Extra = None,
    on_tiles: OnProgress | None = None,
    tta_scales: Sequence[float] | None = None,
) -> Iterator[Block]:
    """Yield the mask row by row. `on_tiles` is told how many tiles are done, and of how many."""
    return next(masks_blocks(backend, plan, [read], extra, on_tiles, tta_scales))


def masks_blocks(
    backend: InferenceBackend,
    plan: TilePlan,
    readers: Sequence[Reader],
    extra: Extra = None,
    on_tiles: OnProgress | None = None,
    tta_scales: Sequence[float] | None = None,
) -> Iterator[Iterator[Block]]:
    """The blocks of each image of one size, to be taken in turn. Their tiles share batches."""
    gaps: deque[np.ndarray | None] = deque()
    tiles = _tile_logits(backend, plan, readers, gaps, on_tiles, tta_scales)
    return (_blocks(backend, plan, islice(tiles, plan.tile_count), gaps, extra) for _ in readers)


@torch.inference_mode()
def _blocks(
    backend: InferenceBackend,
    plan: TilePlan,
    tiles: Iterator[Tensor],
    gaps: deque[np.ndarray | None],
    extra: Extra,
) -> Iterator[Block]:
    size = (plan.rows.tile, plan.columns.tile)
    if plan.tile_count == 1:  # with nothing to blend, the logits need not be upsampled
        blocks: Iterator[tuple[int, int, Tensor]] = iter(
            [(plan.rows.starts[0], plan.columns.starts[0], next(tiles))]
        )
    else:
        full = (_upsampled(backend, tile, size)[0] for tile in tiles)
        blocks = blend(
            plan.rows, plan.columns, full, partial(torch.as_tensor, device=backend.device)
        )

    for top, left, logits in blocks:
        shape = size if plan.tile_count == 1 else tuple(logits.shape[1:])
        layers = [_classes(backend, logits, shape)]
        if extra:
            chances = class_probabilities(_upsampled(backend, logits, shape))[0].cpu()
            if extra == "confidence":
                chosen = chances.gather(0, torch.from_numpy(layers[0])[None].long())[0]
                chances = (100 * chosen).round().to(torch.uint8)
            layers.append(chances.numpy())
        # A block is the top left part of the tile that completed it.
        if (missing := gaps.popleft()) is not None:
            for layer in layers:
                layer[..., missing[: shape[0], : shape[1]]] = IGNORED if layer.ndim == 2 else np.nan
        yield Block(top, left, layers)


def _upsampled(backend: InferenceBackend, logits: Tensor, size: tuple[int, ...]) -> Tensor:
    """A batch of one, channels first: so it is resized, blended and normalised fastest."""
    return resize_to(logits.contiguous()[None], size, backend.align_corners)


def _tile_logits(
    backend: InferenceBackend,
    plan: TilePlan,
    readers: Sequence[Reader],
    gaps: deque[np.ndarray | None],
    on_tiles: OnProgress | None,
    tta_scales: Sequence[float] | None,
) -> Iterator[Tensor]:
    """Yield each tile's logits in turn, having added its missing pixels to `gaps`."""
    places = product(readers, plan.rows.spans(), plan.columns.spans())
    total = len(readers) * plan.tile_count
    pixels = max(math.prod(plan.network_size), plan.rows.tile * plan.columns.tile)
    together = max(1, _PIXELS_A_BATCH.get(backend.device.type, _PIXELS_A_BATCH["cpu"]) // pixels)
    for first in range(0, total, together):
        images = [read((rows, columns)) for read, rows, columns in islice(places, together)]
        missing = [image.missing() for image in images]
        has_data = [gap is None or not gap.all() for gap in missing]
        tiles = [image.pixels for image, used in zip(images, has_data, strict=True) if used]
        results = iter(_batch_logits(backend, plan, tiles, tta_scales) if tiles else ())
        gaps += missing
        if on_tiles is not None:
            on_tiles(first + len(images), total)
        for used in has_data:
            yield next(results) if used else _blank_logits(backend)


def _blank_logits(backend: InferenceBackend) -> Tensor:
    return torch.zeros(backend.out_channels, 1, 1, device=backend.device)


def _batch_logits(
    backend: InferenceBackend,
    plan: TilePlan,
    tiles: Sequence[np.ndarray],
    tta_scales: Sequence[float] | None,
) -> Tensor:
    """Logits for tiles of one size, which are right at that size once bilinearly resized."""
    height, width = size = plan.network_size
    min_size = (1, 1) if backend.is_per_pixel else plan.min_size
    inputs = backend.prepare([_resized(tile, size, plan.antialias) for tile in tiles])

    def forward(views: Tensor) -> Tensor:
        if plan.sliding is not None:
            return tiled_logits(backend, views, *plan.sliding, backend.blank)
        return padded_forward(backend, views, min_size, backend.blank)

    if tta_scales is not None:
        return multi_view_logits(forward, inputs, tta_scales)[..., :height, :width]
    if plan.sliding is not None:
        return forward(inputs[..., :height, :width])
    is_padded = inputs.shape[2:] != size or height < min_size[0] or width < min_size[1]
    if is_padded or tiles[0].shape[:2] != size:
        return forward(inputs)[..., :height, :width]
    return backend.coarse(inputs)


def _resized(pixels: np.ndarray, size: tuple[int, ...], antialias: bool) -> np.ndarray:
    """Bilinear, as MMSeg's `Resize` in training; with `antialias`, as a coarser sensor sees."""
    if pixels.shape[:2] == size:
        return pixels
    method = cv2.INTER_AREA if antialias and size[0] < len(pixels) else cv2.INTER_LINEAR
    # OpenCV's averaging takes at most four bands at a time.
    groups = [pixels[..., first : first + 4] for first in range(0, pixels.shape[2], 4)]
    resized = [cv2.resize(group, size[::-1], interpolation=method) for group in groups]
    return np.atleast_3d(resized[0]) if len(resized) == 1 else np.dstack(resized)


def _classes(backend: InferenceBackend, logits: Tensor, size: tuple[int, ...]) -> np.ndarray:
    """Each pixel's class at `size`, without holding all the logits at that size."""
    if logits.is_cpu and logits.shape[1:] != size:
        from ..ops.cpu.upsample_argmax import upsample_argmax

        return upsample_argmax(logits, size, backend.align_corners, logit_limit(backend.threshold))
    channels = (resize_to(one[None, None], size, backend.align_corners) for one in logits)
    return choose_classes(channels, backend.threshold)[0, 0].cpu().numpy()
