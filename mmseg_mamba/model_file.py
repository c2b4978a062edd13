"""Writes and reads `model.pth`: weights and plain data, from which nothing is ever executed."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config, ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope, Registry
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS
from torch import Tensor, nn

from .compat import only_safe_loading
from .input_spec import InputSpec
from .io.checkpoints import load_safely
from .io.drawing import default_palette
from .models.backbones.pretrained import respelt
from .registry import with_scoped_names, with_stored_names
from .utils.errors import InputError
from .utils.files import atomic_write
from .utils.labels import MAX_CLASSES
from .utils.text import last_part

FORMAT_VERSION = 2

# Only training uses these, and they can name files that MMEngine would unpickle or download.
_DROPPED = ("loss_decode", "class_weight", "sampler", "init_cfg", "batch_augments")
_SET_TO_NONE = ("pretrained", "train_cfg", "checkpoint_path")
# The keys of `meta.input`, and the fields of `InputSpec` that they hold. The format keeps the other
# fields in `meta.network`, where MMSeg has them.
_INPUT_KEYS = {
    "band_count": "band_count",
    "pixel_type": "pixel_type",
    "bands": "bands",
    "bands_vary": "bands_vary",
    "resize": "resize",
    "keep_ratio": "keep_ratio",
    "pixel_size": "pixel_size",
    "picture_size": "median_size",
    "largest_picture": "largest_size",
    "band_means": "band_means",
    "band_deviations": "band_deviations",
}
# Format 1 lacks these. Their defaults are how it reads: stored values, by position.
_SINCE_FORMAT_2 = ("band_names", "sensor", "obeys_tags", "band_units", "held_out")
_INPUT_KEYS |= {name: name for name in _SINCE_FORMAT_2}


@dataclass(frozen=True)
class ModelCard:
    """All that a checkpoint holds besides weights."""

    network: dict[str, Any]
    classes: list[str]
    palette: list[list[int]]
    input: InputSpec
    legend: dict[str, Any] | None = None  # how the training masks were read
    training: dict[str, Any] = field(default_factory=dict)

    def build(self, source: object) -> EncoderDecoder:
        """Build the stored network, without its weights. `source` is named in errors."""
        return build_network(with_scoped_names(self.network), source)

    @classmethod
    def describe(
        cls,
        config: Config,
        spec: InputSpec,
        dataset_meta: Mapping[str, Any],
        legend: Mapping[str, Any] | None = None,
    ) -> "ModelCard":
        """The card of a config's model. `dataset_meta` has `classes`, and perhaps a `palette`."""
        classes = list(dataset_meta["classes"])
        if len(classes) > MAX_CLASSES:
            raise InputError(f"A mask holds at most {MAX_CLASSES} classes, not {len(classes)}.")
        palette = plain_data(dataset_meta.get("palette") or default_palette(classes))
        network = with_stored_names(plain_data(for_inference(network_config(config))))
        return cls(network, classes, palette, spec, plain_data(legend))

    def as_meta(self) -> dict[str, Any]:
        """A checkpoint's `meta`, with `dataset_meta` where MMSeg looks for it."""
        test_cfg = self.input.mmseg_test_cfg(self.network.get("test_cfg"))
        meta = {
            "format_version": FORMAT_VERSION,
            "dataset_meta": {"classes": self.classes, "palette": self.palette},
            "network": {**self.network, "test_cfg": test_cfg},
            "input": {key: getattr(self.input, name) for key, name in _INPUT_KEYS.items()},
            "legend": self.legend,
            "training": self.training,
        }
        return plain_data(meta)

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any], path: Path) -> "ModelCard | None":
        """Read a checkpoint's card; None if the checkpoint was not written by this package."""
        if "format_version" not in meta:
            return None
        if meta["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{path} has format {meta['format_version']}, and this mmseg-mamba reads "
                f"up to {FORMAT_VERSION}. Upgrade it."
            )
        try:
            lacking = _SINCE_FORMAT_2 if meta["format_version"] == 1 else ()
            keys = {key: name for key, name in _INPUT_KEYS.items() if key not in lacking}
            spec = InputSpec(**{name: meta["input"][key] for key, name in keys.items()})
            spec = spec.with_mmseg_settings(meta["network"])
            known = {**meta, **meta["dataset_meta"], "input": spec}
            return cls(**{entry.name: known[entry.name] for entry in fields(cls)})
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged: its description lacks {error}.") from None


def plain_data(value: Any) -> Any:
    """Convert `value` to dicts, lists, tuples, numbers and text, which safe loading accepts."""
    if isinstance(value, Mapping):
        return {key: plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain_data, value))
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, type):
        return value.__name__
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"The config holds {value!r}, which can't be stored in model.pth.")


def network_config(config: Config) -> dict[str, Any]:
    """The config's model, with the preprocessor that MMEngine would give it."""
    return {"data_preprocessor": config.get("data_preprocessor"), **config.model}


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


def for_inference(network: Any) -> Any:
    """A network's config without what only training needs."""
    if isinstance(network, Mapping):
        kept = {key: for_inference(item) for key, item in network.items() if key not in _DROPPED}
        return kept | {key: None for key in _SET_TO_NONE if key in kept}
    if isinstance(network, list | tuple):
        return type(network)(map(for_inference, network))
    return network


def write_model(path: Path, card: ModelCard, weights: Mapping[str, Tensor]) -> None:
    state_dict = {name: tensor.detach().cpu() for name, tensor in weights.items()}
    content = io.BytesIO()  # torch's own writer would hide a full disk behind an assertion
    torch.save({"meta": card.as_meta(), "state_dict": state_dict}, content)
    with atomic_write(path, durable=True) as partial:
        partial.write_bytes(content.getbuffer())


def read_checkpoint(path: Path) -> tuple[ModelCard | None, dict[str, Tensor]]:
    """A checkpoint's card, if it has one, and its weights."""
    return card_and_weights(load_safely(path), path)


def read_model(path: Path) -> tuple[ModelCard, dict[str, Tensor]]:
    card, weights = read_checkpoint(path)
    if card is None:
        raise InputError(f"{path} does not describe its network. Use a run's model.pth.")
    return card, weights


def card_and_weights(
    checkpoint: dict[str, Any], path: Path
) -> tuple[ModelCard | None, dict[str, Tensor]]:
    weights = checkpoint.get("state_dict", checkpoint)
    tensors = weights.values() if isinstance(weights, dict) else ()
    if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise InputError(f"{path} is not a checkpoint: it holds no network's weights.")
    meta = checkpoint.get("meta")
    return ModelCard.from_meta(meta if isinstance(meta, dict) else {}, path), weights


def build_network(network: Mapping[str, Any], source: object) -> EncoderDecoder:
    """Build a network from registered parts only, for inference. `source` is named in errors."""
    network = for_inference(network)
    _check_registered(network, _registered_names(MODELS.root), source)
    try:
        # A few registered parts load a file that they are given as they are built.
        loading = only_safe_loading(f"A file that {source} names")
        with DefaultScope.overwrite_default_scope("mmseg"), loading:
            return revert_sync_batchnorm(MODELS.build(ConfigDict(network))).eval()
    except (TypeError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"The network of {source} can't be built: {error}") from None


def weight_mismatch(model: nn.Module, weights: Mapping[str, Tensor]) -> str | None:
    """The first way in which `weights` are not `model`'s."""
    wanted, weights = model.state_dict(), respelt(model, weights)
    for name in {**wanted, **weights}:
        if name not in weights or name not in wanted:
            return f"it {'has' if name in weights else 'lacks'} {name}"
        # A fitted model's arrays are empty until they are loaded.
        if wanted[name].numel() and wanted[name].shape != weights[name].shape:
            return f"its {name} is {tuple(weights[name].shape)}, not {tuple(wanted[name].shape)}"
    return None


def _registered_names(registry: Registry) -> set[str]:
    names = set(registry.module_dict) | {
        f"{registry.scope}.{name}" for name in registry.module_dict
    }
    return names.union(*map(_registered_names, registry.children.values()))


def _check_registered(config: Any, names: set[str], source: object) -> None:
    """Refuse any unregistered `type`, since MMEngine would import the module that it names."""
    if isinstance(config, Mapping):
        kind, scope = config.get("type"), config.get("_scope_")
        scoped = kind if scope in (None, "mmseg") else f"{scope}.{kind}"
        if scoped is not None and not (isinstance(scoped, str) and scoped in names):
            raise InputError(
                f"{source} needs the part {scoped!r}, which is not registered. If it is your own, "
                "import its module first (on the command line: --import MODULE)."
            )
        config = list(config.values())
    if isinstance(config, list | tuple):
        for item in config:
            _check_registered(item, names, source)
