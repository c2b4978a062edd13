"""Fits the per-pixel models, behind the same command as training."""

import copy
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmseg.registry import DATASETS, RUNNERS

from ..config.pipelines import loading_only
from ..config.resolve import resolve
from ..config.work_dir import MODEL_FILE, locked, save_config
from ..datasets.transforms.loading import image_of
from ..geo.bands import BandNames
from ..inference.normaliser import Normaliser
from ..model_file import ModelCard, write_model
from ..utils.console import ProgressMeter, say
from ..utils.errors import InputError
from .faults import explaining_faults
from .progress import introduce
from .resume import choose_start


@RUNNERS.register_module()
class PixelRunner:
    def __init__(self, config: Config) -> None:
        self.config = copy.deepcopy(config)

    @classmethod
    def from_cfg(cls, cfg: Config) -> "PixelRunner":
        return cls(cfg)

    def train(self) -> None:
        config, work_dir = self.config, Path(self.config.work_dir)
        if config.get("launcher", "none") != "none":
            raise InputError(f"{config.filename} is fitted in one process; leave out --launcher.")
        if config.get("amp") or config.get("compile"):
            raise InputError(f"{config.filename} is no network; leave out --amp and --compile.")
        choose_start(config)
        spec, surveys = resolve(config)
        introduce(surveys)
        _find_index_bands(config.model.decode_head, spec.band_request().names)
        began = time.monotonic()
        settings = loading_only(config.train_dataloader)
        with DefaultScope.overwrite_default_scope("mmseg"):
            dataset = DATASETS.build(settings)
        card = ModelCard.describe(config, spec, dataset.metainfo, settings.get("legend"))
        network, seed = card.build(config.filename), config.randomness.seed or 0

        available = np.sum([found.class_pixels(settings.split) for found in surveys], 0)
        quota = np.minimum(available, network.decode_head.max_pixels // np.count_nonzero(available))
        pixels, labels = map(
            np.concatenate, zip(*_sample(dataset, available, quota, seed), strict=True)
        )
        normalise = Normaliser(spec, torch.device("cpu"))
        pixels = normalise([pixels[None]])[0, :, 0].T.contiguous().numpy()
        weights = (available / np.maximum(quota, 1))[labels]
        say(f"Fitting on {len(labels)} of {available.sum()} pixels")
        network.decode_head.fit(pixels, labels, weights / weights.mean(), seed)

        facts: dict[str, Any] = {
            "config": Path(config.filename).stem,
            "seed": seed,
            "pretrained": [],
            "checkpoint": "last",
            "seconds": time.monotonic() - began,
        }
        with explaining_faults(work_dir), locked(work_dir):
            choose_start(config)  # again: another run may have finished there meanwhile
            save_config(config, work_dir)
            write_model(work_dir / MODEL_FILE, replace(card, training=facts), network.state_dict())


def _find_index_bands(head: Any, names: BandNames | None) -> None:
    """Tell NDWI where its bands are, if they have names and the config does not say."""
    if names and str(head.type).endswith("WaterIndexHead"):
        for band in "green", "nir":
            if head.get(band) is None and (place := names.place_of(band, None)) is not None:
                head[band] = place + 1


def _sample(
    dataset: Any, available: np.ndarray, quota: np.ndarray, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Draw `quota[c]` of the `available[c]` pixels of each class, evenly over all images."""
    random = np.random.default_rng(seed)
    ranks = [
        np.sort(random.choice(n, k, replace=False)) for n, k in zip(available, quota, strict=True)
    ]
    with ProgressMeter("Image", len(dataset)) as meter:
        for index in range(len(dataset)):
            sample = dataset[index]
            labels, image = sample["gt_seg_map"].ravel(), image_of(sample).pixels
            for label, wanted in enumerate(ranks):
                places = np.flatnonzero(labels == label)
                here = places[wanted[wanted < len(places)]]
                ranks[label] = wanted[len(here) :] - len(places)
                yield image.reshape(len(labels), -1)[here].astype(np.float32), labels[here]
            meter.update(index + 1)
