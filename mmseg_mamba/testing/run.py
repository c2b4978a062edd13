"""Scores and times a checkpoint on a split, through `Predictor`."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.dist import all_gather_object, get_dist_info

from ..compat import device_name
from ..config.work_dir import METRICS_FILE
from ..datasets.transforms.loading import image_of
from ..evaluation.metric import SCORER_SETTINGS
from ..evaluation.scorer import ImageCounts, Scorer
from ..inference import Predictor
from ..inference.tile_plan import plan_tiles
from ..io.drawing import output_name, overlay, write_png, write_prediction
from ..io.images import LoadedImage
from ..io.provenance import check_replaceable
from ..model_file import ModelCard, read_checkpoint
from ..models.parts import count_parameters
from ..models.segmentors.multi_view import DEFAULT_SCALES
from ..utils.console import ProgressMeter, say
from ..utils.errors import InputError
from ..utils.files import atomic_write
from .complexity import count_macs
from .per_image import (
    ImageResult,
    PerImage,
    choose_examples,
    image_result,
    per_image_path,
    write_per_image,
)
from .setup import Setup, matching_card, open_dataset

_WARM_UP_CALLS = 4
_IDENTIFY_A_TEST = ("data", "split", "checkpoint_path", "tta", "cfg_options")
_TRAINING_FACTS = ("config", "seed", "effective_batch", "pretrained", "checkpoint", "iteration")


class _Result(NamedTuple):
    place: int  # in the dataset
    tally: ImageCounts | None
    image: ImageResult | None
    seconds: float
    pixels: int


def run_test(setup: Setup) -> tuple[dict[str, Any], PerImage | None]:
    """The content of `metrics.json`, and each image's results; no scores if there are no labels."""
    for key in setup.options:
        if "pipeline" in key and not key.startswith("train"):
            raise InputError(f"{key} can't be set: a test takes its size rule from the checkpoint.")
    card, weights = read_checkpoint(setup.checkpoint)
    dataset, split = open_dataset(setup, card)
    card = matching_card(setup, card, weights, dataset)
    predictor = Predictor.from_card(
        card, weights, setup.checkpoint, None, setup.precision, setup.optimize
    )
    scales = setup.config.get("tta_model", {}).get("scales", DEFAULT_SCALES) if setup.tta else None
    evaluator = setup.config.get("test_evaluator")
    settings = evaluator if isinstance(evaluator, dict) else {}
    scorer = Scorer(card.classes, **{k: settings[k] for k in SCORER_SETTINGS if k in settings})
    names = _output_names(setup, dataset)

    rank, processes = get_dist_info()
    share = range(rank, len(dataset), processes)
    results: list[_Result] = []
    with ProgressMeter("Image", len(share)) as meter:
        for index in share:
            sample = dataset[index]
            loaded = image_of(sample)
            for _ in range(0 if results else _WARM_UP_CALLS):
                predictor.segment(loaded, scales)
            start = time.perf_counter()
            mask = predictor.segment(loaded, scales)  # on the host, so the device has finished
            seconds = time.perf_counter() - start
            labels = sample.get("gt_seg_map")
            tally = None if labels is None else scorer.tally(labels, mask, sample)
            image = image_result(names[index], labels, mask, tally.matrix) if tally else None
            results.append(_Result(index, tally, image, seconds, mask.size))
            if setup.mask_dir is not None:
                write_prediction(setup.mask_dir / f"{names[index]}.png", mask, card.palette, sample)
            if setup.overlay_dir is not None:
                path = setup.overlay_dir / f"{names[index]}_overlay.png"
                write_png(path, overlay(loaded, mask, card.palette), Path(sample["img_path"]))
            if setup.window is not None and rank == 0:
                setup.window.show(names[index], overlay(loaded, mask, card.palette))
            meter.update(len(results))

    results = [result for of_process in all_gather_object(results) for result in of_process]
    tallies = [result.tally for result in results if result.tally is not None]
    report = scorer.summarise(tallies) if tallies else {"notes": []}
    folders = getattr(dataset, "folders", [])
    report["notes"] += [
        f"{folder.root} has no splits of its own, so this is only the part that is held out. "
        "If the model was not trained on that folder, use --split all."
        for folder in folders
        if folder.split(split).is_ours
    ]
    roots = [folder.root for folder in folders] or [Path(dataset.data_root or "")]
    report |= {
        "split": split,
        "images": len(results),
        "data": [str(root.absolute()) for root in roots],
        "checkpoint_path": str(setup.checkpoint.absolute()),
        "tta": setup.tta,
        "cfg_options": {key: str(value) for key, value in setup.options.items()},
        "training_precision": card.training.get("precision"),
        "training_seconds": card.training.get("seconds"),
        **_size(predictor, image_of(dataset[0]).pixels.shape[:2]),
        **{key: card.training.get(key) for key in _TRAINING_FACTS},
        **_speed(results, predictor),
    }
    return report, _per_image(results, dataset, card, report) if tallies else None


def _per_image(
    results: Sequence[_Result], dataset: BaseDataset, card: ModelCard, report: dict[str, Any]
) -> PerImage:
    scored = {result.place: result.image for result in results if result.image}
    places = sorted(scored)
    images = [scored[place] for place in places]

    def load(image: int) -> tuple[LoadedImage, np.ndarray]:
        sample = dataset[places[image]]
        return image_of(sample), sample["gt_seg_map"]

    return PerImage(images, choose_examples(images, load), card.palette, report["confusion_matrix"])


def _output_names(setup: Setup, dataset: BaseDataset) -> list[str]:
    """Each sample's output name. Raises if writing there would replace data or another file."""
    infos = [dataset.get_data_info(index) for index in range(len(dataset))]
    folders = list(dict.fromkeys(info.get("folder") for info in infos))
    names = [output_name(info) for info in infos]
    if len(folders) > 1:
        names = [
            f"{folders.index(info['folder']) + 1}_{Path(info['folder']).name}/{name}"
            for info, name in zip(infos, names, strict=True)
        ]
    files = (info[key] for info in infos for key in ("img_path", "seg_map_path") if key in info)
    data_folders = {path.resolve() for path in {Path(file).parent for file in files}}
    for out, ending in (setup.mask_dir, ".png"), (setup.overlay_dir, "_overlay.png"):
        for info, name in zip(infos, names, strict=True):
            if out is not None and (out / name).parent.resolve() in data_folders:
                raise InputError(f"{(out / name).parent} holds the data; put results elsewhere.")
            if out is not None:
                check_replaceable(out / (name + ending), Path(info["img_path"]))
    return names


def _size(predictor: Predictor, image: Sequence[int]) -> dict[str, Any]:
    """The parameters, and the multiply-adds for one image of that size, in all its tiles."""
    backend: Any = predictor.backend
    if backend.is_per_pixel:
        return {"params": None, "macs": None}
    plan, spec = plan_tiles(predictor.card.input, image), predictor.card.input
    padded = [side + -side % spec.size_divisor for side in plan.network_size]
    macs = count_macs(backend.plain, spec.band_count, *padded)
    return {"params": count_parameters(backend.plain), "macs": plan.tile_count * macs}


def _speed(results: Sequence[_Result], predictor: Predictor) -> dict[str, Any]:
    seconds = [result.seconds for result in results]
    return {
        "fps": len(results) / sum(seconds),
        "precision": predictor.backend.precision,
        "timing": {
            "method": f"decoded picture to mask, batch 1, after {_WARM_UP_CALLS} warm-up calls",
            "device": device_name(predictor.backend.device),
            "network_input": predictor.card.input.resize,
            "mean_megapixels": float(np.mean([result.pixels for result in results])) / 1e6,
            "median_ms": 1e3 * float(np.median(seconds)),
        },
    }


def write_metrics(work_dir: Path, report: dict[str, Any], per_image: PerImage) -> Path:
    path = work_dir / METRICS_FILE
    _keep_if_of_another_test(path, report)
    with atomic_write(path) as partial:
        partial.write_text(json.dumps(report, indent=1, allow_nan=False), encoding="utf-8")
    write_per_image(per_image_path(path), per_image)
    return path


def _keep_if_of_another_test(path: Path, report: dict[str, Any]) -> None:
    if not path.exists():
        return
    with suppress(ValueError, KeyError, TypeError):
        earlier = {"cfg_options": {}, **json.loads(path.read_bytes())}
        if all(earlier[key] == report[key] for key in _IDENTIFY_A_TEST):
            return
    names = (path.with_name(f"{path.stem}.{number}.json") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    if per_image_path(path).exists():
        per_image_path(path).replace(per_image_path(kept))
    say(f"The scores of another test are kept as {kept}")
