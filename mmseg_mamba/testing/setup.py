"""Sets up a test: its data, and a model that agrees with it."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config, ConfigDict
from mmengine.dataset import BaseDataset
from mmengine.registry import DefaultScope
from mmseg.registry import DATASETS

from ..config.load import apply_options, is_folder_dataset
from ..config.network import fit_network
from ..config.pipelines import band_settings, loading_only, stated_spec
from ..config.size_rule import is_size_rule_open
from ..datasets.check.survey import survey
from ..datasets.dataset import open_folders
from ..datasets.folder import Folder
from ..datasets.transforms import LoadBands
from ..model_file import ModelCard, build_network, weight_mismatch
from ..utils.errors import InputError
from .window import Window


@dataclass(frozen=True)
class Setup:
    """What to test, and where its masks and overlays go."""

    config: Config
    checkpoint: Path
    split: str | None = None
    tta: bool = False
    precision: str = "auto"
    options: Mapping[str, Any] = field(default_factory=dict)  # those for `model` reach the network
    mask_dir: Path | None = None
    overlay_dir: Path | None = None
    optimize: bool = True
    window: Window | None = None


def open_dataset(setup: Setup, card: ModelCard | None) -> tuple[BaseDataset, str]:
    """Return the split as a dataset that only loads images and labels, and the split's name."""
    is_own_split = setup.split == "val" and setup.config.get("val_dataloader")
    loader = setup.config.get("val_dataloader" if is_own_split else "test_dataloader")
    if not loader:
        raise InputError(f"{setup.config.filename} has no test_dataloader.")
    settings = loading_only(loader)
    if is_folder_dataset(settings):
        _choose_and_check_split(settings, setup, card)
    elif setup.split not in (None, "val", "test"):
        raise InputError(f"--split can be val or test for {settings.type}, not {setup.split}.")
    try:
        with DefaultScope.overwrite_default_scope("mmseg"):
            dataset = DATASETS.build(settings)
    except (OSError, TypeError, KeyError) as error:
        name = setup.config.filename
        raise InputError(f"The test data of {name} can't be read: {error}") from None
    if not len(dataset):
        raise InputError(f"There are no test images in {settings.data_root}.")
    return dataset, settings.get("split") or Path(settings.data_prefix.img_path).name


def _choose_and_check_split(settings: ConfigDict, setup: Setup, card: ModelCard | None) -> None:
    settings.legend = card.legend if card else settings.get("legend")
    settings.held_out = card.input.held_out if card else settings.get("held_out")
    folders = open_folders(
        settings.get("data_root"), settings.get("preset"), settings.legend, settings.held_out
    )
    labelled = all(folder.has_labels("test") for folder in folders)
    # Training points the test loader at val where there is no labelled test split.
    # It marks that, but before 0.4 left only `data_facts` to tell by.
    is_marked = "test_falls_back" in setup.config or "data_facts" in setup.config
    fell_back = settings.get("split") == "val" and is_marked
    is_given = "test_dataloader.dataset.split" in setup.options
    stated = settings.get("split") if is_given or not fell_back else None
    usual = "test" if labelled else "val"
    settings.split = setup.split or (stated if is_given or stated not in (None, "test") else usual)
    loading = next(step for step in settings.pipeline if step["type"] == "LoadBands")
    if card is not None:
        loading.update(band_settings(card.input))
        for folder in folders:
            _check_bands(folder, card)
    # A benchmark's test split has no labels, and its masks are wanted for submission.
    wanted = setup.mask_dir or setup.overlay_dir or setup.window
    if wanted and not any(folder.has_labels(settings.split) for folder in folders):
        settings.labelled = False
        return
    request = LoadBands(**{key: value for key, value in loading.items() if key != "type"}).request
    for folder in folders:
        found = survey(folder, [settings.split], request)
        if card is not None and found.pixel_type != card.input.pixel_type:
            raise InputError(
                f"{folder.root} has {found.pixel_type} pixels, but {setup.checkpoint} was trained "
                f"on {card.input.pixel_type} ones."
            )


def _check_bands(folder: Folder, card: ModelCard) -> None:
    needed = card.input.bands or list(range(1, card.input.band_count + 1))
    if card.input.band_names and any(isinstance(band, str) for band in folder.spec.bands or ()):
        return  # the model's names choose
    if folder.spec.bands and not card.input.bands_vary and list(folder.spec.bands) != needed:
        raise InputError(
            f"{folder.root} has the bands {list(folder.spec.bands)}, but the model reads {needed}."
        )


def matching_card(
    setup: Setup, card: ModelCard | None, weights: Mapping[str, torch.Tensor], dataset: BaseDataset
) -> ModelCard:
    """Check that checkpoint, config and data agree, and return the card to test with."""
    classes = list(dataset.metainfo["classes"])
    if card is None:
        if is_size_rule_open(setup.config):
            raise InputError(
                f"{setup.checkpoint} does not record its size rule and normalisation, and "
                f"{setup.config.filename} leaves them open. Use the config that trained it."
            )
        card = ModelCard.describe(setup.config, stated_spec(setup.config), dataset.metainfo)
    if classes != list(card.classes):
        raise InputError(f"{setup.checkpoint} has the classes {card.classes}, the data {classes}.")
    named = copy.deepcopy(setup.config.model)
    fit_network(named, len(classes), card.input.band_count)
    if mismatch := weight_mismatch(build_network(named, setup.config.filename), weights):
        raise InputError(
            f"{setup.checkpoint} is not the network of {setup.config.filename}: {mismatch}. "
            "Use resolved_config.py from its work dir."
        )
    stored = Config({"model": card.network})
    apply_options(stored, {key: v for key, v in setup.options.items() if key.startswith("model.")})
    return replace(card, network=stored.model, input=card.input.with_mmseg_settings(stored.model))
