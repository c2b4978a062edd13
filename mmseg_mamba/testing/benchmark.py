"""Measures a network's size and speed, with no dataset."""

import multiprocessing
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import OptimWrapper
from mmengine.registry import init_default_scope
from mmengine.structures import PixelData
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample

from ..compat import device_name, usable_device
from ..config.load import load_config
from ..config.network import weigh_classes
from ..config.pipelines import training_size
from ..inference import Predictor
from ..input_spec import InputSpec
from ..io.images import LoadedImage
from ..model_file import ModelCard, build_network, network_config, plain_data, read_model
from ..models.classic import FittedHead
from ..models.parts import count_parameters
from ..registry import with_stored_names
from ..utils.errors import InputError
from ..utils.process import import_modules, quieten_libraries, reuse_freed_memory, use_huge_pages
from .complexity import count_macs

_WARM_UP_CALLS, _FEWEST_CALLS = 4, 5


@dataclass(frozen=True)
class Settings:
    size: tuple[int, int] | None = None  # default: each network's own
    device: str | None = None
    precision: str = "auto"
    seconds: float = 3.0  # for each of the two timings
    batch: int | None = None  # in training; default: the recipe's; 0 leaves training out
    options: Mapping[str, Any] = field(default_factory=dict)


def measure_apart(name: str, settings: Settings, imports: Sequence[str]) -> dict[str, Any]:
    """`measure` in a new process, so that it inherits no other network's memory or warm caches."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_in_worker, name, settings, imports).result()
        except BrokenProcessPool:
            raise InputError(
                f"{name} was killed; is there too little memory? Try --batch 1."
            ) from None


def _in_worker(name: str, settings: Settings, imports: Sequence[str]) -> dict[str, Any]:
    quieten_libraries()
    use_huge_pages()
    import_modules(imports)
    return measure(name, settings, before_training=reuse_freed_memory)


def measure(
    name: str, settings: Settings, before_training: Callable[[], None] = lambda: None
) -> dict[str, Any]:
    """Measure a config, a model.pth or an .onnx file. Peak memory on a CPU is the process's."""
    if name.lower().endswith((".onnx", ".pth")) and (settings.options or settings.batch):
        raise InputError(f"--cfg-options and --batch are for configs, and {name} is a model.")
    config = None
    counts: dict[str, Any] = {"params": None, "macs": None}
    if name.lower().endswith(".onnx"):
        predictor = Predictor(name, settings.device, precision=settings.precision)
        size = _own_size(predictor.card)
        if settings.size not in (None, size):
            raise InputError(f"{name} runs at {size[0]}x{size[1]}; export it again with --size.")
        whole = replace(predictor.card.input, largest_size=size)
        predictor.card = replace(predictor.card, input=whole)
    else:
        if name.lower().endswith(".pth"):
            card, weights = read_model(Path(name))
        else:
            config = load_config(name, settings.options)
            card, weights = untrained(config)
        size = settings.size or (tuple(training_size(config)) if config else _own_size(card))  # type: ignore[assignment]
        whole = replace(card.input, resize=None, tile=None, median_size=size, largest_size=size)
        card = replace(card, input=whole)
        predictor = Predictor.from_card(card, weights, name, settings.device, settings.precision)

    backend, spec = predictor.backend, predictor.card.input
    pixels = np.random.default_rng(0).integers(256, size=(*size, spec.band_count), dtype=np.uint8)
    times = 1e3 * _timed(
        lambda: predictor.segment(LoadedImage(pixels, "8-bit")), _WARM_UP_CALLS, settings.seconds
    )
    low, median, high, worst = np.percentile(times, [25, 50, 75, 99]).tolist()
    peak = _peak_bytes(backend.device)
    if not name.lower().endswith(".onnx"):  # afterwards, so that it is not in the peak
        counts = _counts(predictor.card, size, name)
    before_training()
    return {
        "name": name,
        "device": device_name(backend.device),
        "size": list(size),
        "precision": backend.precision,
        **counts,
        "calls": len(times),
        "latency_ms": median,
        "latency_p99_ms": worst,
        "spread_percent": 100 * (high - low) / median,
        "fps": 1e3 / float(times.mean()),
        "peak_memory_mb": peak and peak / 1e6,
        **_training_speed(config, size, settings),
    }


def _own_size(card: ModelCard) -> tuple[int, int]:
    stated = card.network["data_preprocessor"].get("size") or (512, 512)
    height, width = card.input.resize or card.input.tile or stated
    return height, width


def untrained(config: Config) -> tuple[ModelCard, dict[str, torch.Tensor]]:
    network = plain_data(network_config(config))
    built = build_network(network, config.filename)
    if isinstance(built.decode_head, FittedHead):
        raise InputError(f"{config.filename} has no size until it is fitted. Give its model.pth.")
    spec = InputSpec(config.model.backbone.get("in_channels", 3)).with_mmseg_settings(network)
    names = [str(label) for label in range(built.num_classes)]
    return ModelCard(with_stored_names(network), names, [], spec), built.state_dict()


def _counts(card: ModelCard, size: tuple[int, int], name: str) -> dict[str, Any]:
    network = card.build(name)
    if isinstance(network.decode_head, FittedHead):
        return {"params": None, "macs": None}
    return {
        "params": count_parameters(network),
        "macs": count_macs(network, card.input.band_count, *size),
    }


def _timed(call: Callable[[], object], warm_up: int, seconds: float) -> np.ndarray:
    """The seconds that each call takes. `call` must wait for the device to finish."""
    for _ in range(warm_up):
        call()
    marks = [time.perf_counter()]
    while len(marks) <= _FEWEST_CALLS or marks[-1] - marks[0] < seconds:
        call()
        marks.append(time.perf_counter())
    return np.diff(marks)


def _peak_bytes(device: torch.device) -> int | None:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if sys.platform == "win32" or device.type != "cpu":
        return None
    import resource

    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss starts from the parent process's
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _training_speed(
    config: Config | None, size: tuple[int, int], settings: Settings
) -> dict[str, Any]:
    """Forward, backward and AdamW in float32, on random data that is already in memory."""
    if config is None or settings.batch == 0:
        return {"train_batch": None, "train_images_per_s": None}
    batch = settings.batch or config.get("train_dataloader", {}).get("batch_size", 2)
    model = untrained_trainable(config, settings.device)
    optimiser = OptimWrapper(torch.optim.AdamW(model.parameters(), 1e-5))
    step = training_step(config, model, optimiser, batch, size)
    seconds = float(np.median(_timed(step, 2, settings.seconds)))
    return {"train_batch": batch, "train_images_per_s": batch / seconds}


def untrained_trainable(config: Config, device: str | None) -> Any:
    """The config's model, with its losses and with what the data would have set."""
    weigh_classes(config.model, np.ones(config.model.decode_head.num_classes))
    config.model.data_preprocessor.update(mean=[128], std=[64], size=None, size_divisor=32)
    init_default_scope("mmseg")
    return revert_sync_batchnorm(MODELS.build(config.model)).to(usable_device(device))


def training_step(
    config: Config, model: Any, optimiser: OptimWrapper, batch: int, size: tuple[int, int]
) -> Callable[[], float]:
    """A call that takes one step on a random batch, and returns its loss."""
    bands = config.model.backbone.get("in_channels", 3)
    image = torch.randint(256, (bands, *size), dtype=torch.uint8)
    labels = torch.randint(config.model.decode_head.num_classes, (1, *size))
    edges = labels % 2

    def step() -> float:
        samples = [
            SegDataSample(gt_sem_seg=PixelData(data=labels), gt_edge_map=PixelData(data=edges))
            for _ in range(batch)
        ]
        data = {"inputs": [image] * batch, "data_samples": samples}
        return model.train_step(data, optimiser)["loss"].item()

    return step
