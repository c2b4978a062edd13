"""What a run takes from a checkpoint: everything, to resume, or the weights that fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from torch import Tensor, nn

from ..config.work_dir import checkpoints_in, started_from
from ..input_spec import InputSpec
from ..io.checkpoints import load_safely
from ..model_file import ModelCard, card_and_weights, plain_data, weight_mismatch
from ..models.backbones.pretrained import pretrained_backbones
from ..models.stem import adapt_stem
from ..utils.console import say
from ..utils.errors import InputError
from ..utils.text import first_few


def choose_start(config: Config) -> InputSpec | None:
    """Settle `resume` and `load_from` in place, and return the input spec of a run that resumes.

    Raises if the run would replace another.
    """
    work_dir, resuming = Path(config.work_dir), config.get("resume")
    if work_dir.exists() and not work_dir.is_dir():
        raise InputError(f"The work dir {work_dir} is a file.")
    own, named = checkpoints_in(work_dir), config.get("load_from")
    if any(work_dir.glob("*.pth")) and not (resuming and own):
        advice = "Continue it with --resume, or choose" if own else "Choose"
        raise InputError(f"{work_dir} already holds a run. {advice} another --work-dir.")
    config.resume = False
    # With `resume`, `load_from` is resumed too, unless a fine-tune began from it here.
    elsewhere = named and "://" not in named and not started_from(work_dir, named)
    sources = own or ([Path(named)] if elsewhere else [])
    if not (resuming and sources):
        return None
    source, checkpoint = _first_readable(sources)
    if "message_hub" in checkpoint:
        config.resume, config.load_from = True, str(source)
        card = card_and_weights(checkpoint, source)[0]
        return _as_numbers(card.input, source) if card else None
    if own:
        raise InputError(f"Can't resume {source}: it holds no optimiser or schedule.")
    return None


def _first_readable(paths: Sequence[Path]) -> tuple[Path, dict[str, Any]]:
    problems: list[str] = []
    for path in paths:
        try:
            checkpoint = load_safely(path)
        except InputError as error:
            problems.append(str(error))
            continue
        for problem in problems:
            say(f"Warning: {problem} Going back to {path.name}.")
        return path, checkpoint
    raise InputError.listing(paths[0].parent, problems)


def _as_numbers(spec: InputSpec, source: Path) -> InputSpec:
    """The normalisation goes into the saved config, which is a program, so it may hold no text."""
    if spec.mean is None:
        return spec
    try:
        return replace(spec, mean=[*map(float, spec.mean)], std=[*map(float, spec.std)])  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError(f"{source} is damaged: its normalisation is not numbers.") from None


def schedule_of(config: Config) -> dict[str, Any]:
    """The settings that a checkpoint's optimiser and schedulers would silently override."""
    length = {key: config.train_cfg.get(key) for key in ("max_iters", "max_epochs")}
    optimiser, schedulers = config.optim_wrapper.get("optimizer"), config.get("param_scheduler")
    return plain_data({**length, "optimizer": optimiser, "param_scheduler": schedulers})


def check_resumable(
    path: Path, checkpoint: Mapping[str, Any], config: Config, network: nn.Module, card: ModelCard
) -> None:
    if mismatch := weight_mismatch(network, checkpoint["state_dict"]):
        raise InputError(f"Can't resume {path}, which is of another network: {mismatch}.")
    earlier = ModelCard.from_meta(checkpoint["meta"], path)
    if earlier is None:
        return
    fixed = ("band_count", "pixel_type", "bands", "resize")
    then, now = (
        {"classes": each.classes} | {key: getattr(each.input, key) for key in fixed}
        for each in (earlier, card)
    )
    for what in then:
        if then[what] != now[what]:
            raise InputError(
                f"Can't resume {path} on other data: {what} was {then[what]}, not {now[what]}."
            )
    for what, value in schedule_of(config).items():
        if (planned := checkpoint["meta"].get("schedule", {}).get(what, value)) != value:
            raise InputError(
                f"Can't resume {path} with {what} {value}: its schedule was made for {planned}. "
                "Repeat the run's settings, or start a new one with --cfg-options load_from=..."
            )
    card.training["pretrained"] = earlier.training["pretrained"]


def load_fitting(network: nn.Module, weights: Mapping[str, Tensor], bands: int, path: Path) -> str:
    """Load all that fits, for fine-tuning on other classes or bands, and say what that was."""
    own, fitting, adapted = network.state_dict(), {}, []
    encoders = tuple(pretrained_backbones(network))
    for name, wanted in own.items():
        given = weights.get(name)
        if given is not None and given.shape == wanted.shape:
            fitting[name] = given
        elif given is not None and _differs_in_bands_only(given, wanted, bands):
            fitting[name] = adapt_stem(given, bands)
            adapted.append(name)
        elif given is not None and name.startswith(encoders) and ".detail." not in name:
            raise InputError(
                f"{path} has another backbone: its {name} is {tuple(given.shape)}, "
                f"not {tuple(wanted.shape)}."
            )
    share = sum(map(torch.numel, fitting.values())) / sum(map(torch.numel, own.values()))
    if share < 0.5:
        raise InputError(f"{path} is of another network: {share:.0%} of the weights fit.")
    network.load_state_dict(fitting, strict=False)
    fresh = [name for name in own if name not in fitting]
    return (
        f"Loaded {share:.1%} of the weights from {path}"
        + (f"; adapted to {bands} band(s): {', '.join(adapted)}" if adapted else "")
        + (f"; not loaded: {first_few(fresh, 4)}" if fresh else "")
    )


def _differs_in_bands_only(given: Tensor, wanted: Tensor, bands: int) -> bool:
    return given.ndim == 4 and wanted.shape == (len(given), bands, *given.shape[2:])
