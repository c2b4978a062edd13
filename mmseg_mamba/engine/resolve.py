"""Fills in what a recipe leaves to the data: classes, bands, normalisation and the size rule."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from mmengine.config import Config, ConfigDict
from mmengine.device import get_device
from mmengine.dist import get_world_size

from ..console import say
from ..datasets.dataset import open_folders, shared_class_names
from ..datasets.findings import too_few_classes
from ..datasets.folder import Folder
from ..datasets.survey import BandStatistics, Survey, band_statistics, survey
from ..errors import InputError
from ..models.logits import DEFAULT_THRESHOLD
from ..text import printable
from .configs import dataset_of, is_folder_dataset, loaders_of, pipelines_of
from .progress import checking_progress
from .size_rule import fit_size_rule

T = TypeVar("T")

_MOST_WORKERS = 8


def resolve(config: Config) -> list[Survey]:
    """Check the config's folders and complete it from them, in place. What it states stays."""
    _choose_workers(config)
    training = dataset_of(config.train_dataloader)
    if not is_folder_dataset(training):
        return []
    folders = open_folders(
        training.get("data_root"), training.get("preset"), training.get("legend")
    )
    roots = _absolute(training.data_root)
    if config.setdefault("resolved_for", roots) != roots and not config.get("resume"):
        raise InputError(
            f"{config.filename} holds what was learnt from {config.resolved_for}. "
            "Train on other data from the recipe that it was made from."
        )
    validation = config.get("val_dataloader") and dataset_of(config.val_dataloader)
    splits = [training.get("split", "train")]
    if validation and validation.get("data_root") == training.data_root:
        splits.append(validation.get("split", "val"))
        if not any(folder.has_labels(splits[1]) or "val" in folder.splits for folder in folders):
            config.val_dataloader = config.val_cfg = config.val_evaluator = None
            splits.pop()
    surveys = [_checked(folder, splits) for folder in folders]
    names = shared_class_names(folders)
    class_pixels = np.sum([found.class_pixels(splits[0]) for found in surveys], 0)
    if problem := next(too_few_classes(folders[0].root, names, class_pixels), None):
        raise InputError(problem)

    band_count = _agreed("band counts", surveys, [found.band_count for found in surveys])
    pixel_type = _agreed("pixel types", surveys, [found.pixel_type for found in surveys])
    readings = [reading for found in surveys for reading in found.readings[splits[0]]]
    statistics = band_statistics(readings)
    shapes = [
        reading.shape for found in surveys for part in found.readings.values() for reading in part
    ]
    # The part of `InputRule` that the pipelines do not hold.
    config.data_facts = {
        "pixel_type": pixel_type,
        "pixel_size": _common_pixel_size([reading.pixel_size for reading in readings]),
        "picture_size": np.median(shapes, 0).astype(int).tolist(),
        "largest_picture": np.max(shapes, 0).tolist(),
        "band_means": statistics.mean.tolist(),
        "band_deviations": statistics.std.tolist(),
    }
    weigh_classes(config.model, class_pixels)
    fit_network(config.model, len(names), band_count)
    _fit_normalisation(config, statistics)
    if "mode" not in (config.model.get("test_cfg") or {}):
        sizes = [folder.spec.resize for folder in folders]
        fit_size_rule(config, _agreed("'resize' settings", surveys, sizes))

    choices = {folder.spec.bands for folder in folders}
    in_order = (None, tuple(range(1, band_count + 1)))
    config.data_facts.bands_vary = len(choices) > 1 and not choices.issubset(in_order)
    bands = choices.pop() if len(choices) == 1 else None
    for step in (step for pipeline in pipelines_of(config) for step in pipeline):
        if step["type"] == "LoadBands":
            step.clear()
            step["type"] = "LoadBands"
            # Bare for plain RGB, since MMSeg's `inference_model` swaps the type and keeps the rest.
            if (bands, band_count) != (None, 3):
                step.update(bands=bands and list(bands), band_count=band_count)
    for dataset in map(dataset_of, loaders_of(config)):
        if dataset.get("split") == "test" and not all(f.has_labels("test") for f in folders):
            dataset.split = "val"  # for MMSeg's own test script
        dataset.data_root = _absolute(dataset.get("data_root"))
        if len({str(folder.legend.as_plain_data()) for folder in folders}) == 1:
            dataset.legend = folders[0].legend.as_plain_data()
    return surveys


def _checked(folder: Folder, splits: list[str]) -> Survey:
    """`splits`, and the test split too, so that its faults do not wait until training is over."""
    splits = splits + ["test"] * (folder.has_labels("test") and "test" not in splits)
    with checking_progress() as on_progress:
        found = survey(folder, splits, None, on_progress)
    for warning in found.warnings:
        say(f"Warning: {printable(warning)}")
    return found


def fit_network(network: ConfigDict, classes: int, band_count: int) -> None:
    """Size a network's first and last layers."""
    if band_count != 3 or "in_channels" in network.backbone:
        network.backbone.in_channels = band_count
    for head in _as_list(network.decode_head) + _as_list(network.get("auxiliary_head")):
        head.num_classes = classes
        if head.get("out_channels") == 1 and classes == 2:
            head.setdefault("threshold", DEFAULT_THRESHOLD)
        elif head.pop("out_channels", None) == 1:
            for loss in _as_list(head.get("loss_decode")):
                if loss.get("use_sigmoid"):
                    loss.use_sigmoid = False


def weigh_classes(network: ConfigDict, pixels: np.ndarray) -> None:
    """`class_weight="from_data"`: by the inverse square root of a class's share, averaging 1.

    The plain inverse would make a model claim too much of every rare class.
    """
    weights = np.where(pixels > 0, 1 / np.sqrt(np.maximum(pixels, 1)), 0)
    for head in _as_list(network.decode_head) + _as_list(network.get("auxiliary_head")):
        for loss in _as_list(head.get("loss_decode")):
            if loss.get("class_weight") == "from_data":
                loss.class_weight = (weights / np.average(weights, weights=pixels)).tolist()


def _as_list(parts: ConfigDict | list[ConfigDict] | None) -> list[ConfigDict]:
    return [] if parts is None else list(parts) if isinstance(parts, list | tuple) else [parts]


def _absolute(roots: str | Sequence[str] | None) -> str | list[str] | None:
    if isinstance(roots, str):
        return str(Path(roots).absolute())
    return roots and [str(Path(root).absolute()) for root in roots]  # type: ignore[return-value]


def _agreed(what: str, surveys: Sequence[Survey], values: Sequence[T]) -> T:
    if len(set(values)) > 1:
        each = (
            f"{found.folder.root}: {value}" for found, value in zip(surveys, values, strict=True)
        )
        raise InputError(f"Folders that are joined need the same {what}, not {'; '.join(each)}.")
    return values[0]


def _common_pixel_size(sizes: Sequence[float | None]) -> float | None:
    known = [size for size in sizes if size is not None]
    if len(known) < len(sizes) or max(known) > 1.1 * min(known):
        return None
    return float(np.median(known))


def _fit_normalisation(config: Config, bands: BandStatistics) -> None:
    preprocessor = config.model.setdefault("data_preprocessor", ConfigDict(bgr_to_rgb=True))
    if preprocessor.get("type", "SegDataPreProcessor") == "SegDataPreProcessor":
        preprocessor.type = "BandPreProcessor"  # the same, but for missing pixels
    if preprocessor.get("mean") is not None:
        if len(preprocessor.mean) not in (1, len(bands.mean)):
            raise InputError(
                f"The config normalises {len(preprocessor.mean)} bands, but the data has "
                f"{len(bands.mean)}. Add --cfg-options model.data_preprocessor.mean=None."
            )
        return
    offset, scale = bands.mean, bands.std
    if preprocessor.get("scaling") == "unit":
        eight_bit = config.data_facts.pixel_type == "8-bit"
        offset = np.zeros_like(offset) if eight_bit else bands.minimum
        scale = np.full_like(scale, 255) if eight_bit else bands.maximum - bands.minimum
    # A band that never changes has no scale, only rounding error.
    scale = np.where(bands.maximum > bands.minimum, scale, np.maximum(np.abs(offset), 1))
    preprocessor.update(mean=offset.tolist(), std=scale.tolist(), bgr_to_rgb=True)


def _choose_workers(config: Config) -> None:
    """On a CPU the network needs every core, and a worker would only stall its threads."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    spare = (cores or 1) // get_world_size() - 1
    workers = min(spare // 8 if get_device() == "cpu" else spare, _MOST_WORKERS)
    for loader in loaders_of(config):
        loader.setdefault("num_workers", max(workers, 0))
        loader.persistent_workers = loader.num_workers > 0 and loader.get(
            "persistent_workers", True
        )
