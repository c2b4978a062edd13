"""Fills in what a recipe leaves to the data: classes, bands, normalisation and the size rule."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from mmengine.config import Config, ConfigDict
from mmengine.device import get_device
from mmengine.dist import get_world_size

from ..datasets.check.findings import too_few_classes
from ..datasets.check.survey import BandStatistics, Survey, band_statistics, survey
from ..datasets.dataset import open_folders, shared_class_names
from ..datasets.folder import Folder
from ..datasets.holdout import BY_LIKENESS, BY_NAME, marks_of
from ..geo.bands import BandRequest
from ..input_spec import InputSpec
from ..utils.console import lazy_progress, say
from ..utils.errors import InputError
from ..utils.text import printable
from .load import dataset_of, is_folder_dataset, loaders_of
from .mmseg_datasets import fit_to_mmseg_dataset
from .network import IMAGENET_STATISTICS, fit_network, weigh_classes
from .pipelines import add_edge_labels, apply_bands, stated_bands, stated_spec
from .size_rule import complete_size_rule, fit_size_rule, is_size_rule_open

T = TypeVar("T")

_MOST_WORKERS = 8


class Resolved(NamedTuple):
    spec: InputSpec
    surveys: list[Survey]  # of the training folders; empty for one of MMSeg's datasets


def resolve(config: Config, resumed: InputSpec | None = None) -> Resolved:
    """Check the config's folders and complete it from them, in place. What it states stays.

    A run that is `resumed` keeps its normalisation, even if images have been added since.
    """
    _choose_workers(config)
    _fit_to_loop(config)
    add_edge_labels(config)
    for key, side in (config.model.get("test_cfg") or {}).items():
        if key in ("crop_size", "stride") and isinstance(side, int):  # as in MMSeg's U-Nets
            config.model.test_cfg[key] = side, side
    if resumed and resumed.mean is not None and "data_preprocessor" in config.model:
        config.model.data_preprocessor.update(mean=resumed.mean, std=resumed.std)
        if not resumed.bgr and not config.model.data_preprocessor.get("rgb_to_bgr"):
            config.model.data_preprocessor.bgr_to_rgb = True
    training = dataset_of(config.train_dataloader)
    if not is_folder_dataset(training):
        fit_to_mmseg_dataset(config)
        return Resolved(stated_spec(config), [])
    spec, is_first = stated_spec(config), "resolved_for" not in config

    # A run that goes on, or is repeated from its resolved config, keeps its split.
    usual = BY_LIKENESS if is_first else BY_NAME
    training.held_out = resumed.held_out if resumed else training.get("held_out", usual)
    surveys = _survey_folders(config, training, resumed)
    folders, split = [result.folder for result in surveys], training.get("split", "train")
    names = shared_class_names(folders)
    class_pixels = np.sum([result.class_pixels(split) for result in surveys], 0)
    if problem := next(too_few_classes(folders[0].root, names, class_pixels), None):
        raise InputError(problem)

    _agreed("band counts", surveys, [result.band_count for result in surveys])
    readings = [reading for result in surveys for reading in result.readings[split]]
    statistics = band_statistics(readings)
    spec = _with_data_facts(spec, surveys, split, statistics)
    held_out = training.held_out
    if held_out is not BY_NAME:
        held_out = marks_of(
            s for f in folders if f.split("val").is_ours for s in f.split("val").samples
        )
    spec = replace(spec, held_out=held_out)
    if resumed:
        spec = replace(spec, band_names=resumed.band_names, sensor=resumed.sensor)
    spec = _fit_normalisation(config, spec, statistics)
    declared = _agreed("'resize' settings", surveys, [folder.spec.resize for folder in folders])
    if is_size_rule_open(config):
        spec = fit_size_rule(config, spec, readings, declared, resumed)
    elif is_first:
        spec = complete_size_rule(config, spec, declared)
    apply_bands(config, spec)
    weigh_classes(config.model, class_pixels)
    fit_network(config.model, len(names), spec.band_count)
    for dataset in map(dataset_of, loaders_of(config)):
        if dataset.get("split") == "test" and not all(f.has_labels("test") for f in folders):
            dataset.split, config.test_falls_back = "val", True  # for MMSeg's own test script
        if is_folder_dataset(dataset):
            dataset.held_out = held_out
        dataset.data_root = _absolute(dataset.get("data_root"))
        if len({str(folder.legend.as_plain_data()) for folder in folders}) == 1:
            dataset.legend = folders[0].legend.as_plain_data()
    return Resolved(spec, surveys)


def _survey_folders(
    config: Config, training: ConfigDict, resumed: InputSpec | None
) -> list[Survey]:
    """Check the splits that the run uses. Validation is switched off if it has no data."""
    folders = open_folders(
        training.get("data_root"), training.get("preset"), training.get("legend"), training.held_out
    )
    bands = stated_bands(config)
    for folder in folders:
        if bands and folder.spec.bands not in (None, tuple(bands)):
            raise InputError(
                f"{config.filename} loads the bands {bands}, but the dataset.yaml of {folder.root} "
                f"chooses {folder.spec.bands}. Leave out one of the two."
            )
        folder.spec = replace(folder.spec, bands=tuple(bands) if bands else folder.spec.bands)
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
    wanted, surveys = BandRequest(), []
    if resumed:
        wanted = resumed.band_request()._replace(bands=None) if resumed.band_names else wanted
        wanted = wanted._replace(scaled=resumed.obeys_tags)
    for folder in folders:
        surveys.append(_checked(folder, splits, wanted))
        if surveys[-1].request.names:  # which the later folders must have too
            wanted = surveys[-1].request._replace(bands=None)
    return surveys


def _with_data_facts(
    spec: InputSpec, surveys: Sequence[Survey], split: str, statistics: BandStatistics
) -> InputSpec:
    band_count = surveys[0].band_count
    choices = {result.folder.spec.bands for result in surveys}
    in_order = (None, tuple(range(1, band_count + 1)))
    bands = next(iter(choices)) if len(choices) == 1 else None
    readings = [each for result in surveys for part in result.readings.values() for each in part]
    shapes = [reading.shape for reading in readings]
    pixel_sizes = [each.pixel_size for result in surveys for each in result.readings[split]]
    names = surveys[-1].request.names
    if bands and names and not all(isinstance(band, int) for band in bands):
        bands = None  # a file with no names must have just these bands, in this order
    return replace(
        spec,
        band_count=band_count,
        band_names=names and list(names.names),
        sensor=names and names.sensor,
        obeys_tags=surveys[0].request.scaled,
        band_units=next((each.band_units for each in readings if each.band_units), None),
        pixel_type=_agreed("pixel types", surveys, [result.pixel_type for result in surveys]),
        bands=bands and list(bands),
        bands_vary=len(choices) > 1 and not choices.issubset(in_order),
        bgr=spec.bgr and band_count == 3,
        pixel_size=_common_pixel_size(pixel_sizes),
        median_size=np.median(shapes, 0).astype(int).tolist(),
        largest_size=np.max(shapes, 0).tolist(),
        band_means=statistics.mean.tolist(),
        band_deviations=statistics.std.tolist(),
    )


def _checked(folder: Folder, splits: list[str], wanted: BandRequest) -> Survey:
    """Check `splits` and also the test split, so that its faults show before training."""
    if folder.has_labels("test") and "test" not in splits:
        splits = [*splits, "test"]
    with lazy_progress("Checking") as on_progress:
        found = survey(folder, splits, wanted, on_progress)
    for warning in found.warnings:
        say(f"Warning: {printable(warning)}")
    return found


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


def _fit_normalisation(config: Config, spec: InputSpec, bands: BandStatistics) -> InputSpec:
    stated = config.get("data_preprocessor") or ConfigDict()
    preprocessor = config.model.setdefault("data_preprocessor", stated)
    if preprocessor.get("type", "SegDataPreProcessor") == "SegDataPreProcessor":
        preprocessor.type = "BandPreProcessor"  # the same, but for missing pixels
    if preprocessor.get("mean") is not None:
        if len(preprocessor.mean) not in (1, len(bands.mean)):
            raise InputError(
                f"The config normalises {len(preprocessor.mean)} bands, but the data has "
                f"{len(bands.mean)}. Set the preprocessor's mean and std to None, to learn them."
            )
        return spec
    offset, scale = bands.mean, bands.std
    if preprocessor.get("scaling") == "unit":
        eight_bit = spec.pixel_type == "8-bit"
        offset = np.zeros_like(offset) if eight_bit else bands.minimum
        scale = np.full_like(scale, 255) if eight_bit else bands.maximum - bands.minimum
    # A band that never changes has no scale, only rounding error.
    scale = np.where(bands.maximum > bands.minimum, scale, np.maximum(np.abs(offset), 1))
    is_photo = (spec.band_count, spec.pixel_type) == (3, "8-bit")
    if is_photo and preprocessor.get("scaling") == "imagenet":
        offset, scale = map(np.array, IMAGENET_STATISTICS)
    # A network takes RGB unless the recipe says otherwise, and its statistics are in its own order.
    reverses = preprocessor.get("rgb_to_bgr") or preprocessor.setdefault("bgr_to_rgb", True)
    bgr = spec.band_count == 3 and not reverses
    mean, std = (values[:: -1 if bgr else 1].tolist() for values in (offset, scale))
    preprocessor.update(mean=mean, std=preprocessor.get("std") or std)
    if len(preprocessor.std) not in (1, spec.band_count):
        raise InputError(f"The config's std has {len(preprocessor.std)} values, not {len(mean)}.")
    return replace(spec, mean=mean, std=preprocessor.std, bgr=bgr)


def _choose_workers(config: Config) -> None:
    """Set the loaders' workers. On a CPU the network needs the cores, so there are few or none."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    spare = (cores or 1) // get_world_size() - 1
    workers = min(spare // 8 if get_device() == "cpu" else spare, _MOST_WORKERS)
    for loader in loaders_of(config):
        loader.setdefault("num_workers", max(workers, 0))
        loader.persistent_workers = loader.num_workers > 0 and loader.get(
            "persistent_workers", True
        )


def _fit_to_loop(config: Config) -> None:
    """What goes with a schedule by epochs or by iterations, whichever bases the config mixes."""
    if not config.get("train_cfg"):
        return
    by_epoch = "max_epochs" in config.train_cfg
    config.log_processor = {"by_epoch": by_epoch, **(config.get("log_processor") or {})}
    sampler = config.train_dataloader.get("sampler") or {}
    if by_epoch and sampler.get("type") == "InfiniteSampler":  # whose first epoch would never end
        sampler["type"] = "DefaultSampler"
