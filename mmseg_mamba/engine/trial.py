"""Sets up a test: its data, and a model that agrees with it."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config, ConfigDict
from mmengine.dataset import BaseDataset
from mmengine.registry import DefaultScope
from mmseg.registry import DATASETS

from ..datasets.dataset import open_folders
from ..datasets.folder import Folder
from ..datasets.pictures import Picture
from ..datasets.survey import survey
from ..datasets.transforms.loading import swap_red_and_blue
from ..errors import InputError
from ..model_file import ModelCard, build_network, weight_mismatch
from .card import LOADING_STEPS, describe
from .configs import apply_options, dataset_of, is_folder_dataset
from .resolve import fit_network


@dataclass(frozen=True)
class Trial:
    """What to test, and where its pictures go."""

    config: Config
    checkpoint: Path
    split: str | None = None
    tta: bool = False
    precision: str = "auto"
    options: Mapping[str, Any] = field(default_factory=dict)  # those for `model` reach the network
    mask_dir: Path | None = None
    overlay_dir: Path | None = None


def loading_only(loader: ConfigDict) -> ConfigDict:
    """The loader's dataset, with a pipeline that stops once picture and labels are read."""
    settings = copy.deepcopy(dataset_of(loader))
    settings.pipeline = [step for step in settings.pipeline if step["type"] in LOADING_STEPS]
    if is_folder_dataset(settings):
        settings.cache_mb = 0
    return settings


def picture_of(sample: Mapping[str, Any], card: ModelCard) -> Picture:
    return Picture(swap_red_and_blue(np.atleast_3d(sample["img"])), card.input.pixel_type)


def open_dataset(trial: Trial, card: ModelCard | None) -> tuple[BaseDataset, str]:
    """The split's pictures and labels as loaded, and its name. The predictor does the rest."""
    is_own_split = trial.split == "val" and trial.config.get("val_dataloader")
    loader = trial.config.get("val_dataloader" if is_own_split else "test_dataloader")
    if not loader:
        raise InputError(f"{trial.config.filename} has no test_dataloader.")
    settings = loading_only(loader)
    if is_folder_dataset(settings):
        _choose_and_check_split(settings, trial, card)
    elif trial.split not in (None, "val", "test"):
        raise InputError(f"--split can be val or test for {settings.type}, not {trial.split}.")
    try:
        with DefaultScope.overwrite_default_scope("mmseg"):
            dataset = DATASETS.build(settings)
    except (OSError, TypeError, KeyError) as error:
        name = trial.config.filename
        raise InputError(f"The test data of {name} can't be read: {error}") from None
    if not len(dataset):
        raise InputError(f"There are no test images in {settings.data_root}.")
    return dataset, settings.get("split") or Path(settings.data_prefix.img_path).name


def _choose_and_check_split(settings: ConfigDict, trial: Trial, card: ModelCard | None) -> None:
    settings.legend = card.legend if card else settings.get("legend")
    folders = open_folders(settings.get("data_root"), settings.get("preset"), settings.legend)
    labelled = all(folder.has_labels("test") for folder in folders)
    settings.split = trial.split or ("test" if labelled else "val")
    loading = next(step for step in settings.pipeline if step["type"] == "LoadBands")
    if card is not None:
        loading.update(bands=card.input.bands, band_count=card.input.band_count)
        for folder in folders:
            _check_bands(folder, card)
    # A benchmark's test split has no labels, and its masks are wanted for submission.
    wanted = trial.mask_dir or trial.overlay_dir
    if wanted and not any(folder.has_labels(settings.split) for folder in folders):
        settings.labelled = False
        return
    for folder in folders:
        folder.spec = replace(folder.spec, bands=folder.spec.bands or loading.get("bands"))
        found = survey(folder, [settings.split], loading.get("band_count", 3))
        if card is not None and found.pixel_type != card.input.pixel_type:
            raise InputError(
                f"{folder.root} has {found.pixel_type} pixels, but {trial.checkpoint} was trained "
                f"on {card.input.pixel_type} ones."
            )


def _check_bands(folder: Folder, card: ModelCard) -> None:
    needed = card.input.bands or list(range(1, card.input.band_count + 1))
    if folder.spec.bands and not card.input.bands_vary and list(folder.spec.bands) != needed:
        raise InputError(
            f"{folder.root} has the bands {list(folder.spec.bands)}, but the model reads {needed}."
        )


def matching_card(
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
