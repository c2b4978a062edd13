"""Describes the model that a resolved config trains."""

from collections.abc import Mapping
from typing import Any

from mmengine.config import Config

from ..datasets.drawing import default_palette
from ..datasets.legend import MAX_CLASSES
from ..errors import InputError
from ..model_file import InputRule, ModelCard, for_inference, plain_data
from ..text import last_part
from .configs import dataset_of, loaders_of

LOADING_STEPS = ("LoadBands", "LoadImageFromFile", "LoadLabels", "LoadAnnotations")
RESIZING_STEPS = ("Resize", "AlignedResize")
_RESIZE_SETTINGS = {"type", "_scope_", "scale", "keep_ratio"}


def describe(config: Config, dataset_meta: Mapping[str, Any]) -> ModelCard:
    """`dataset_meta` has the dataset's `classes`, and perhaps a `palette`."""
    classes = list(dataset_meta["classes"])
    if len(classes) > MAX_CLASSES:
        raise InputError(f"A mask holds at most {MAX_CLASSES} classes, not {len(classes)}.")
    dataset = dataset_of(list(loaders_of(config))[-1])
    rule = {"band_count": 3, "pixel_type": "8-bit", **config.get("data_facts", {})}
    for step in dataset.pipeline:
        if step["type"] == "LoadBands":
            rule.update(bands=step.get("bands"), band_count=step.get("band_count", 3))
        elif step["type"] in RESIZING_STEPS and step.keys() <= _RESIZE_SETTINGS:
            width, height = (
                (step["scale"],) * 2 if isinstance(step["scale"], int) else step["scale"]
            )
            rule.update(resize=[height, width], keep_ratio=step.get("keep_ratio", False))
        elif step["type"] not in (*LOADING_STEPS, "PackSegInputs"):
            raise InputError(
                f"model.pth can't record the test pipeline's step {dict(step)}, so predictions "
                "would differ from validation. A test pipeline may load, Resize and pack."
            )
    network = {"data_preprocessor": config.get("data_preprocessor"), **config.model}
    return ModelCard(
        network=plain_data(for_inference(network)),
        classes=classes,
        palette=plain_data(dataset_meta.get("palette") or default_palette(classes)),
        input=InputRule(**plain_data(rule)),
        legend=plain_data(dataset.get("legend")),
    )


def pretrained_sources(settings: Any) -> list[str]:
    """The file names of the weights that a network's config starts from."""
    if isinstance(settings, Mapping):
        own = settings.get("checkpoint" if settings.get("type") == "Pretrained" else "pretrained")
        name = settings.get("model_name", settings.get("type")) if own is True else own
        found = [last_part(str(name))] if own else []
        return found + pretrained_sources(list(settings.values()))
    if isinstance(settings, list | tuple):
        return [source for item in settings for source in pretrained_sources(item)]
    return []
