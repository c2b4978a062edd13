"""MMEngine's runner, fitted to the data, quiet on the console and safe with checkpoints."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import master_only
from mmengine.hooks import CheckpointHook, SyncBuffersHook
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, is_model_wrapper, revert_sync_batchnorm
from mmengine.runner import Runner
from mmseg.registry import MODEL_WRAPPERS, OPTIMIZERS, RUNNERS
from torch import nn

from ..compat import join_process_group, only_safe_loading, set_formatting
from ..config.load import as_list, dataset_of
from ..config.resolve import resolve
from ..config.work_dir import locked, save_config
from ..input_spec import InputSpec
from ..io.checkpoints import load_safely, local_file
from ..model_file import ModelCard, card_and_weights, pretrained_sources, read_checkpoint
from ..models.backbones.pretrained import respelt, skip_pretrained
from ..models.layers.batch_norm import tolerate_single_values
from ..models.parts import count_parameters
from ..ops import choose_backend
from ..utils.console import ProgressMeter, say
from ..utils.errors import InputError
from ..utils.files import atomic_write
from .amp import training_precision, use_mixed_precision, wants_mixed_precision, warn_if_emulated
from .checkpoints import CarefulCheckpointHook, prepare_to_resume
from .compile import compile_training
from .cudnn import asks_for_cudnn_tuning, tuning_cudnn, wants_cudnn_tuning
from .faults import explaining_faults, raise_write_errors
from .hooks import FiniteLossHook, MissedValidationHook, ModelFileHook
from .norm_statistics import FirstStatisticsHook
from .pretrained import checking_pretrained
from .progress import ProgressHook, introduce
from .resume import check_resumable, choose_start, load_fitting

_RUN_NUMBERS = count(1)


@contextmanager
def _blamed_on(config: Config) -> Iterator[None]:
    """Report an error that MMEngine raises while it builds parts as a wrong setting."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, LookupError, ValueError, AssertionError, FileNotFoundError) as error:
        reason = str(error.args[0] if isinstance(error, KeyError) else error)
        reason = reason.partition(" Please check whether")[0]
        raise InputError(f"{config.filename} has a wrong setting: {reason}") from error


@RUNNERS.register_module()
class SegRunner(Runner):
    """Our runner. Configs name it as `runner_type`, so MMSeg's train script uses it too."""

    optim_wrapper: Any
    input_spec: InputSpec

    @classmethod
    def from_cfg(cls, cfg: Config) -> "SegRunner":
        cfg = copy.deepcopy(cfg)
        set_formatting(cfg, False)
        if not cfg.get("train_dataloader"):
            raise InputError(f"{cfg.filename} can't train: it has no train_dataloader.")
        _check_length(cfg)
        join_process_group(cfg.get("launcher", "none"), cfg.get("env_cfg", {}).get("dist_cfg", {}))
        resumed = choose_start(cfg)
        choose_backend(get_device())  # only now is it this process's own GPU
        if wants_mixed_precision(cfg):
            use_mixed_precision(cfg)
        # MMEngine shares loggers and visualisers between the runs in a process that share a name.
        cfg.setdefault(
            "experiment_name", f"{Path(cfg.filename or 'run').stem}_{next(_RUN_NUMBERS)}"
        )
        if isinstance(cfg.get("visualizer"), dict):
            cfg.visualizer.pop("name", None)
        # For MMSeg's own scripts, when they are given the saved config.
        imports = as_list((cfg.get("custom_imports") or {}).get("imports"))
        imports = ["mmseg_mamba"] * ("mmseg_mamba" not in imports) + imports
        cfg.custom_imports = {**(cfg.get("custom_imports") or {}), "imports": imports}
        with explaining_faults(Path(cfg.work_dir)), _blamed_on(cfg):
            spec, surveys = resolve(cfg, resumed)
            introduce(surveys)
            runner = super().from_cfg(cfg)
        runner.input_spec = spec
        return runner

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        """MMEngine would leave cuDNN's tuning on for every later run in this process."""
        super().setup_env({**env_cfg, "cudnn_benchmark": False})

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        for handler in logger.handlers:
            if isinstance(handler, logging.FileHandler):
                raise_write_errors(handler)
            else:
                handler.setLevel(logging.ERROR)
        return logger

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> nn.Module:
        if not self.distributed or get_device() != "cpu":
            wrapped = super().wrap_model(model_wrapper_cfg, model)
            tolerate_single_values(wrapped)  # again, for what SyncBN has just become
            return wrapped
        settings = {
            "type": MMDistributedDataParallel,
            "broadcast_buffers": False,
            "find_unused_parameters": self.cfg.get("find_unused_parameters", False),
            **(model_wrapper_cfg or {}),
        }
        model = revert_sync_batchnorm(model)
        tolerate_single_values(model)
        return MODEL_WRAPPERS.build(settings, default_args={"module": model})

    def register_default_hooks(self, hooks: dict[str, Any] | None = None) -> None:
        hooks = {"checkpoint": {"type": "CheckpointHook", "interval": 1}, **(hooks or {})}
        saving = hooks["checkpoint"]
        if isinstance(saving, dict) and saving.get("type") in ("CheckpointHook", CheckpointHook):
            hooks["checkpoint"] = {**saving, "type": CarefulCheckpointHook}
        super().register_default_hooks(hooks)

    @property
    def network(self) -> nn.Module:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def dump_config(self) -> None:
        """Do nothing: the config is saved later, so that a run that is refused changes nothing."""

    def train(self) -> nn.Module:
        tuning = tuning_cudnn() if asks_for_cudnn_tuning(self.cfg) else nullcontext()
        with explaining_faults(Path(self.work_dir)), locked(Path(self.work_dir)), tuning:
            if not self.cfg.resume:
                choose_start(self.cfg)  # again: another run may have finished there meanwhile
            return self._train()

    def _train(self) -> nn.Module:
        progress = ProgressHook()
        with _blamed_on(self.cfg):
            self.card = self._describe()
            _ = self.val_loop  # builds it
            optimiser = self.cfg.optim_wrapper.get("optimizer", {}).get("type")
            if isinstance(optimiser, str) and OPTIMIZERS.get(optimiser) is None:
                raise KeyError(f"there is no optimiser {optimiser}")
            self.optim_wrapper = self.build_optim_wrapper(self.optim_wrapper)
        model_file = ModelFileHook(self.card, Path(self.work_dir))
        for hook in FiniteLossHook(), model_file, MissedValidationHook(model_file), progress:
            self.register_hook(hook)
        self.register_hook(FirstStatisticsHook())
        if self.distributed:  # or each process would validate with its own norm statistics
            self.register_hook(SyncBuffersHook(), "VERY_HIGH")
        say(
            f"Training {count_parameters(self.network) / 1e6:.2f} M parameters on {get_device()} "
            f"in {training_precision(self.cfg)}, {choose_backend(get_device())} scan. "
            f"Log: {self.logger.log_file}"
        )
        warn_if_emulated(self.cfg)
        batch, intended = self.card.training["effective_batch"], self.cfg.get("effective_batch")
        if intended not in (None, batch):
            say(
                f"Warning: the effective batch (batch size x processes x accumulated steps) is "
                f"{batch}, but the recipe's learning rate and length are meant for {intended}."
            )
        # Of depthwise weights in several processes: they differ only along the axis of length 1.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
        with ProgressMeter("Iteration", self.max_iters) as progress.meter:
            return super().train()

    def _describe(self) -> ModelCard:
        batch = self.train_dataloader.batch_size or self.train_dataloader.batch_sampler.batch_size
        steps = self.cfg.optim_wrapper.get("accumulative_counts", 1)
        loaded = {"pretrained": None if self.cfg.resume else self.cfg.get("load_from")}
        training = {
            "config": Path(self.cfg.filename or "").stem,
            "effective_batch": batch * self.world_size * steps,
            "pretrained": pretrained_sources([self.cfg.model, loaded]),
            "precision": training_precision(self.cfg),
        }
        meta = self.train_dataloader.dataset.metainfo
        legend = dataset_of(self.cfg.train_dataloader).get("legend")
        card = ModelCard.describe(self.cfg, self.input_spec, meta, legend)
        return replace(card, training=training)

    def _init_model_weights(self) -> None:
        source = self.cfg.get("load_from")
        if source and _is_read_by_us(source):
            skip_pretrained(self.network, read_checkpoint(local_file(source))[1])
        with only_safe_loading("The pretrained weights"), checking_pretrained(self.network):
            super()._init_model_weights()

    def load_or_resume(self) -> None:
        """Save the config once loading, the last step that can refuse a run, has succeeded."""
        super().load_or_resume()
        if self.cfg.resume and self.iter >= self.max_iters:
            say(f"That run has done all its {self.max_iters} iterations, so none is left to train.")
        save_config(self.cfg, Path(self.work_dir))

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if not _is_read_by_us(filename):
            with only_safe_loading(filename):
                return super().load_checkpoint(filename, *args, **kwargs)
        path = local_file(filename)
        checkpoint = load_safely(path)
        weights = dict(card_and_weights(checkpoint, path)[1])
        if self.cfg.resume:
            prepare_to_resume(checkpoint, path)
            check_resumable(path, checkpoint, self.cfg, self.network, self.card)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        weights = respelt(self.network, checkpoint.get("state_dict", weights))
        loaded = load_fitting(self.network, weights, self.card.input.band_count, path)
        say(f"Resuming from {path}" if self.cfg.resume else loaded)
        self._has_loaded = True
        return checkpoint

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        if "://" in out_dir:
            super().save_checkpoint(out_dir, filename, *args, **kwargs)
            return
        with atomic_write(Path(out_dir, filename), durable=True) as partial:
            super().save_checkpoint(out_dir, partial.name, *args, **kwargs)

    def _maybe_compile(self, target: str) -> None:
        if settings := self.cfg.get("compile"):
            blocks = compile_training(self.network, settings if isinstance(settings, dict) else {})
            say(f"Compiling {blocks} block(s), which makes the first step slow.")
        if wants_cudnn_tuning(self.cfg):
            self.model.train_step = tuning_cudnn()(self.model.train_step)


def _is_read_by_us(source: str) -> bool:
    """MMEngine has schemes of its own, such as torchvision:// and s3://."""
    return "://" not in source or source.startswith(("http://", "https://"))


def _check_length(config: Config) -> None:
    loop = config.train_cfg
    if "max_iters" in loop and "max_epochs" in loop:
        own = "max_epochs" if "Epoch" in loop.get("type", "") else "max_iters"
        raise InputError(f"The length of {config.filename} is set by train_cfg.{own} alone.")
    for key in "max_iters", "max_epochs", "val_interval":
        if not isinstance(loop.get(key, 1), int) or loop.get(key, 1) < 1:
            raise InputError(f"train_cfg.{key} must be a whole number from 1, not {loop[key]!r}.")
