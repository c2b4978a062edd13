"""Scores and times a checkpoint on a split, through `Predictor`."""

import copy
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.config import Config, ConfigDict
from mmengine.dataset import BaseDataset
from mmengine.dist import all_gather_object, get_dist_info
from mmengine.registry import DefaultScope
from mmseg.registry import DATASETS

from ..datasets.dataset import open_folders
from ..datasets.drawing import check_replaceable, overlay, write_png
from ..datasets.pictures import Picture
from ..datasets.survey import survey
from ..datasets.transforms.loading import swap_red_and_blue
from ..errors import InputError
from ..evaluation import confusion_matrix, scores
from ..inference import Predictor
from ..model_file import ModelCard, build_network, read_checkpoint, weight_mismatch
from ..models.segmentors.multi_view import DEFAULT_SCALES
from .card import LOADING_STEPS, describe
from .configs import apply_options, dataset_of, is_folder_dataset
from .progress import Meter
from .resolve import fit_network

_WARM_UP_CALLS = 3


@dataclass(frozen=True)
class Trial:
    """What to test, and where its pictures go."""

    config: Config
    checkpoint: Path
    split: str | None = None
    tta: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)  # those for `model` reach the network
    mask_dir: Path | None = None
    overlay_dir: Path | None = None


class _Result(NamedTuple):
    folder: str
    matrix: np.ndarray
    seconds: float
    pixels: int


def run_trial(trial: Trial) -> dict[str, Any]:
    """The content of `metrics.json`."""
    card, weights = read_checkpoint(trial.checkpoint)
    dataset, split = _open_dataset(trial, card)
    card = _matching_card(trial, card, weights, dataset)
    predictor = Predictor.from_card(card, weights, trial.checkpoint)
    scales = trial.config.get("tta_model", {}).get("scales", DEFAULT_SCALES) if trial.tta else None
    names = _output_names(trial, dataset)

    rank, processes = get_dist_info()
    share = range(rank, len(dataset), processes)
    results: list[_Result] = []
    with Meter("Image", len(share)) as meter:
        for index in share:
            sample = dataset[index]
            pixels = swap_red_and_blue(np.atleast_3d(sample["img"]))
            picture = Picture(pixels, card.input.pixel_type)
            for _ in range(0 if results else _WARM_UP_CALLS):
                predictor.segment(picture, scales)
            start = time.perf_counter()
            mask = predictor.segment(picture, scales)  # on the host, so the device has finished
            seconds = time.perf_counter() - start
            labels, source = sample["gt_seg_map"], sample["seg_map_path"]
            matrix = confusion_matrix(labels, mask, len(card.classes), source)
            results.append(_Result(sample.get("folder", ""), matrix, seconds, mask.size))
            if trial.mask_dir is not None:
                write_png(trial.mask_dir / f"{names[index]}.png", mask, card.palette)
            if trial.overlay_dir is not None:
                shown = overlay(picture, mask, card.palette)
                write_png(trial.overlay_dir / f"{names[index]}_overlay.png", shown)
            meter.update(len(results))
    results = [result for of_process in all_gather_object(results) for result in of_process]
    return _report(results, predictor, split, trial.tta)


def _open_dataset(trial: Trial, card: ModelCard | None) -> tuple[BaseDataset, str]:
    """The split's pictures and labels as loaded; the predictor does the rest."""
    is_own_split = trial.split == "val" and trial.config.get("val_dataloader")
    loader = trial.config.get("val_dataloader" if is_own_split else "test_dataloader")
    if not loader:
        raise InputError(f"{trial.config.filename} has no test_dataloader.")
    settings = copy.deepcopy(dataset_of(loader))
    settings.pipeline = [step for step in settings.pipeline if step["type"] in LOADING_STEPS]
    if is_folder_dataset(settings):
        _choose_and_check_split(settings, trial, card)
    elif trial.split not in (None, "val", "test"):
        raise InputError(f"--split can be val or test for {settings.type}, not {trial.split}.")
    try:
        with DefaultScope.overwrite_default_scope("mmseg"):
            dataset = DATASETS.build(settings)
    except (OSError, TypeError, KeyError) as error:
        raise InputError(
            f"The test data of {trial.config.filename} can't be read: {error}"
        ) from None
    return dataset, settings.get("split") or settings.data_prefix.img_path


def _choose_and_check_split(settings: ConfigDict, trial: Trial, card: ModelCard | None) -> None:
    settings.update(cache_mb=0, legend=card.legend if card else settings.get("legend"))
    folders = open_folders(settings.get("data_root"), settings.get("preset"), settings.legend)
    labelled = all(folder.has_labels("test") for folder in folders)
    settings.split = trial.split or ("test" if labelled else "val")
    loading = next(step for step in settings.pipeline if step["type"] == "LoadBands")
    if card is not None:
        loading.update(bands=card.input.bands, band_count=card.input.band_count)
    for folder in folders:
        own, needed = folder.spec.bands, loading.get("bands")
        if own and needed and list(own) != list(needed):
            raise InputError(f"{folder.root} has bands {list(own)}, but the model reads {needed}.")
        folder.spec = replace(folder.spec, bands=own or needed)
        found = survey(folder, [settings.split], loading.get("band_count", 3))
        if card is not None and found.pixel_type != card.input.pixel_type:
            raise InputError(
                f"{folder.root} has {found.pixel_type} pixels, but {trial.checkpoint} was trained "
                f"on {card.input.pixel_type} ones."
            )


def _matching_card(
    trial: Trial, card: ModelCard | None, weights: Mapping[str, torch.Tensor], dataset: BaseDataset
) -> ModelCard:
    """The checkpoint's card, or the config's if it has none, once config and data agree with it."""
    classes = list(dataset.metainfo["classes"])
    if card is None:
        if "mode" not in (trial.config.model.get("test_cfg") or {}):
            raise InputError(
                f"{trial.checkpoint} does not record its size rule and normalisation, and "
                f"{trial.config.filename} leaves them open. Use the config that trained it."
            )
        card = describe(trial.config, dataset.metainfo)
    if classes != list(card.classes):
        raise InputError(f"{trial.checkpoint} has the classes {card.classes}, the data {classes}.")
    named = copy.deepcopy(trial.config.model)
    fit_network(named, len(classes), card.input.band_count)
    if mismatch := weight_mismatch(build_network(named, trial.config.filename), weights):
        raise InputError(
            f"{trial.checkpoint} is not the network of {trial.config.filename}: {mismatch}. "
            "Use resolved_config.py from its work dir."
        )
    stored = Config({"model": card.network})
    apply_options(stored, {key: v for key, v in trial.options.items() if key.startswith("model.")})
    return replace(card, network=stored.model)


def _output_names(trial: Trial, dataset: BaseDataset) -> list[str]:
    """Each sample's output name, once it is sure that writing there harms nothing."""
    infos = [dataset.get_data_info(index) for index in range(len(dataset))]
    folders = list(dict.fromkeys(info.get("folder") for info in infos))
    names = [
        (f"{folders.index(info['folder']) + 1}_{Path(info['folder']).name}/" if folders[1:] else "")
        + (info["sample"].name if "sample" in info else Path(info["img_path"]).stem)
        for info in infos
    ]
    paths = {Path(info[key]).parent for info in infos for key in ("img_path", "seg_map_path")}
    data_folders = {path.resolve() for path in paths}
    for out, ending in (trial.mask_dir, ".png"), (trial.overlay_dir, "_overlay.png"):
        for path in [out / (name + ending) for name in names] if out else []:
            if path.parent.resolve() in data_folders:
                raise InputError(
                    f"{path.parent} holds the data; choose another folder for results."
                )
            check_replaceable(path)
    return names


def _report(
    results: Sequence[_Result], predictor: Predictor, split: str, tta: bool
) -> dict[str, Any]:
    def scored(part: Sequence[_Result]) -> dict[str, Any]:
        return scores(np.sum([result.matrix for result in part], 0), predictor.classes)

    if not any(result.matrix.any() for result in results):
        raise InputError(f"Every pixel of the {split} split is ignored, so nothing can be scored.")
    device, training = predictor.device, dict(predictor.card.training)
    seconds = [result.seconds for result in results]
    folders = list(dict.fromkeys(result.folder for result in results))
    return {
        **scored(results),
        "fps": len(results) / sum(seconds),
        "split": split,
        "images": len(results),
        "tta": tta,
        "precision": "float32",
        "training_precision": training.pop("precision", None),
        **{
            key: training.get(key)
            for key in (
                "config",
                "seed",
                "effective_batch",
                "pretrained",
                "checkpoint",
                "iteration",
            )
        },
        "timing": {
            "method": f"decoded picture to mask, batch 1, after {_WARM_UP_CALLS} warm-up calls",
            "device": torch.cuda.get_device_name(device)
            if device.type == "cuda"
            else f"{device.type}, {torch.get_num_threads()} threads",
            "network_input": predictor.card.input.resize,
            "mean_megapixels": float(np.mean([result.pixels for result in results])) / 1e6,
            "median_ms": 1e3 * float(np.median(seconds)),
        },
        "folders": {
            folder: scored([result for result in results if result.folder == folder])
            for folder in (folders if len(folders) > 1 else [])
        },
        "confusion_matrix": np.sum([result.matrix for result in results], 0).tolist(),
    }
