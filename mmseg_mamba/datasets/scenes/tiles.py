"""Cuts scenes and their labels into a dataset folder."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import yaml

from ...geo.blocks import Tile, assign_blocks, choose_anchors, cut_tiles
from ...geo.grid import Grid
from ...geo.products import scene_stem
from ...geo.source import SceneSource, fill_notice
from ...io.provenance import writing_result
from ...utils.console import OnProgress
from ...utils.errors import InputError, warn_of
from ...utils.labels import IGNORED
from ...utils.threads import in_threads
from ..split_lists import USUAL_SPLITS
from .labels import SceneLabels
from .tile_files import image_writer, write_mask

_TILES_A_BLOCK_SIDE = (4, 2, 1)
_FEWEST_BLOCKS = 15  # with fewer, the splits come out far from their shares

Opener = Callable[[Path], AbstractContextManager[SceneSource]]


def tile_scenes(
    open_scene: Opener,
    labels: SceneLabels,
    out: Path,
    size: int,
    proportions: Sequence[float],
    seed: int = 0,
    on_progress: OnProgress = lambda done, total: None,
) -> dict[str, dict[str, Any]]:
    """Write `out`, whole or not at all. Returns each split's tiles and its pixels of each class."""
    are_shares = len(proportions) == 3 and all(0 <= share < math.inf for share in proportions)
    if size < 1 or seed < 0 or not are_shares or not proportions[0]:
        raise InputError(
            "--size and the training share of --split must be above 0, and all numbers finite "
            "and not negative."
        )
    shares = {name: share for name, share in zip(USUAL_SPLITS, proportions, strict=True) if share}
    scenes = list(labels.files_of)
    if not scenes:
        raise InputError("No scene is given, other than the labels.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty; choose another --out.")
    grids, fills = [], {}
    for scene in scenes:
        with open_scene(scene) as source:
            source.check_some_is_clear()
            warn_of(scene, [fill_notice(source.fill.value)] if source.fill else [])
            grids.append(source.grid)
            fills[scene] = source.fill

    @contextmanager
    def reopen(scene: Path) -> Iterator[SceneSource]:
        with open_scene(scene) as source:
            source.fill = fills[scene]  # finding it decodes the whole scene
            yield source

    tiles, splits = _plan(reopen, grids, labels, size, list(shares.values()), seed)

    stems = [scene_stem(scene) for scene in scenes]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]
    counts = np.zeros((len(shares), 1 + len(labels.names)), np.int64)
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", f".{out.name}.", out.absolute().parent) as scratch:
        root = Path(scratch, "dataset")

        def writers() -> Generator[Callable[[], None], None, None]:
            for done, (tile, source, ids) in enumerate(_read(reopen, tiles, labels), 1):
                rows, columns = tile.window
                split = splits[tile.block]
                name = Path(
                    list(shares)[split], f"{stems[tile.scene]}_{rows.start}_{columns.start}.tif"
                )
                yield image_writer(root / "images" / name, source, tile.window)
                yield partial(write_mask, root / "masks" / name, source.grid.part(tile.window), ids)
                counts[split] += [1, *_class_pixels(ids, labels)]
                on_progress(done, len(tiles))

        with closing(writers()) as calls:  # on a fault too, since it holds a scene open
            list(in_threads(calls))
        spec = {
            "classes": {name: label for label, name in enumerate(labels.names)},
            "ignore": [IGNORED],
        }
        text = yaml.safe_dump(spec, sort_keys=False, allow_unicode=True)
        with writing_result(root / "dataset.yaml", None) as file:  # marks the tiles as ours
            file.write_text(text, encoding="utf-8")
        if out.exists():  # it may be the current folder, which can't be replaced
            for entry in sorted(root.iterdir(), reverse=True):
                entry.rename(out / entry.name)
        else:
            root.rename(out)
    return {
        split: {"tiles": row[0], "pixels": dict(zip(labels.names, row[1:], strict=True))}
        for split, row in zip(shares, counts.tolist(), strict=True)
    }


def _class_pixels(ids: np.ndarray, labels: SceneLabels) -> np.ndarray:
    return np.array([np.count_nonzero(ids == label) for label in range(len(labels.names))])


def _read(
    open_scene: Opener, tiles: Sequence[Tile], labels: SceneLabels
) -> Iterator[tuple[Tile, SceneSource, np.ndarray]]:
    """The tiles that have labelled data, with their open scene and their class ids."""
    scenes = list(labels.files_of)
    for scene, of_scene in groupby(tiles, lambda tile: tile.scene):
        with open_scene(scenes[scene]) as source, labels.kept_open(scenes[scene]):
            for tile in of_scene:
                ids = labels.read(scenes[scene], source.grid, tile.window)
                if (ids != IGNORED).any():
                    ids[source.read_stored(tile.window)[1]] = IGNORED
                if (ids != IGNORED).any():
                    yield tile, source, ids


def _plan(
    open_scene: Opener,
    grids: Sequence[Grid],
    labels: SceneLabels,
    size: int,
    shares: Sequence[float],
    seed: int,
) -> tuple[list[Tile], dict[tuple[int, int, int], int]]:
    """Return the labelled tiles and each block's split, using the largest blocks that work."""
    gap = max(size // 8, 1)
    anchors = choose_anchors(grids, gap)
    for per_block in _TILES_A_BLOCK_SIDE:
        fewest = _FEWEST_BLOCKS if per_block > 1 else 0
        candidates = cut_tiles(grids, anchors, size, per_block, gap)
        if len({tile.block for tile in candidates}) < fewest:
            continue
        tiles = []
        blocks: dict[tuple[int, int, int], Any] = {}
        for tile, _, ids in _read(open_scene, candidates, labels):
            tiles.append(tile)
            blocks[tile.block] = blocks.get(tile.block, 0) + _class_pixels(ids, labels)
        pixels = np.array(list(blocks.values())).reshape(-1, len(labels.names))
        if np.count_nonzero(pixels.sum(0)) < 2:
            raise InputError(
                f"Fewer than two of the classes {labels.names} of {labels.name} fall on "
                "the scenes. Check that they overlap, and the classes' values."
            )
        if len(blocks) >= fewest and (dealt := assign_blocks(pixels, shares, seed)) is not None:
            return tiles, dict(zip(blocks, dealt.tolist(), strict=True))
    holders = np.where(pixels.any(0), np.count_nonzero(pixels, axis=0), len(pixels) + 1)
    raise InputError(
        f"Only {holders.min()} tile(s) of {size} pixels hold {labels.names[holders.argmin()]}, too "
        f"few to put every class in each of {len(shares)} splits. Use a smaller --size."
    )
