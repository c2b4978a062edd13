"""Hooks that guard and keep a run's result."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import all_reduce, master_only
from mmengine.hooks import EMAHook, Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import EpochBasedTrainLoop, Runner
from mmseg.registry import DATASETS

from ..config.pipelines import loading_only
from ..config.work_dir import MODEL_FILE
from ..datasets.transforms.loading import image_of
from ..model_file import ModelCard, read_checkpoint, read_model, write_model
from ..utils.errors import InputError
from .precision_check import FEWEST_IMAGES, Samples, check_half_precision
from .resume import schedule_of

_CHECKED = 128  # images, at most, on which half precision is tried


def _weights(runner: Runner, is_validating: bool) -> dict[str, torch.Tensor]:
    """The weights that validation scores. `EMAHook` swaps its average in for just that long."""
    averaging = next((hook for hook in runner.hooks if isinstance(hook, EMAHook)), None)
    if averaging is not None and not is_validating:
        return averaging.ema_model.module.state_dict()
    return (runner.model.module if is_model_wrapper(runner.model) else runner.model).state_dict()


def _diverged(what: str, iteration: int) -> InputError:
    return InputError(
        f"Training stopped at iteration {iteration}: {what} is not finite. Earlier checkpoints "
        "are kept. Try a lower learning rate, or float32 if this was --amp."
    )


def _check_finite(weights: dict[str, torch.Tensor], iteration: int) -> None:
    for name, tensor in weights.items():
        if not tensor.isfinite().all():
            raise _diverged(name, iteration)


class FiniteLossHook(Hook):
    """Stops a run that has diverged, before it can replace a good checkpoint."""

    priority = "HIGHEST"

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        loss = outputs["loss"].detach().float().clone()
        all_reduce(loss)  # so that every process stops here, and not on a lost connection
        if not loss.isfinite():
            terms = [name for name, value in outputs.items() if not value.isfinite()]
            what = " and ".join(terms[1:] or terms) or "the loss of another process"
            raise _diverged(what, runner.iter + 1)


class ModelFileHook(Hook):
    """Writes `model.pth`, the best on validation or else the last, and adds checkpoints' cards."""

    priority = "HIGHEST"  # so that it takes the weights before `EMAHook` swaps them back

    def __init__(self, card: ModelCard, work_dir: Path) -> None:
        self.card, self.path = card, work_dir / MODEL_FILE
        self.best: float | None = None
        self.finished, self.began = False, time.monotonic()

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if runner.cfg.resume:
            self.began -= checkpoint["meta"].get("training", {}).get("seconds", 0)

    def before_train(self, runner: Runner) -> None:
        try:
            earlier = read_checkpoint(self.path)[0] if self.path.exists() else None
        except InputError as error:
            raise InputError(f"{error} Delete it to resume without it.") from None
        facts = earlier.training if earlier else {}
        self.best = facts.get("val_mIoU")
        self.finished = runner.iter == runner.max_iters and "half_precision" in facts

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        iteration = checkpoint["meta"]["iter"]
        _check_finite(checkpoint["state_dict"], iteration)
        meta = self._card(runner, "last", iteration).as_meta()
        del meta["dataset_meta"]  # resuming compares MMEngine's own with the dataset's
        checkpoint["meta"].update(meta, schedule=schedule_of(runner.cfg))

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        score = (metrics or {}).get("mIoU")
        if score is not None and (self.best is None or score > self.best):
            self.best = float(score)
            self._write(runner, "best")

    def after_train(self, runner: Runner) -> None:
        if self.finished:
            return
        if self.best is None:
            self._write(runner, "last")
        if runner.cfg.get("val_dataloader"):
            self._record_half_precision(runner)

    @master_only
    def _record_half_precision(self, runner: Runner) -> None:
        card, weights = read_model(self.path)
        datasets = [DATASETS.build(loading_only(runner.cfg.val_dataloader))]
        if len(datasets[0]) < 2 * FEWEST_IMAGES:  # rounding shows on training images too
            datasets.append(DATASETS.build(loading_only(runner.cfg.train_dataloader)))

        def samples() -> Samples:
            for dataset in datasets:
                step = len(dataset) * len(datasets) // _CHECKED + 1
                for index in range(0, len(dataset), step):
                    sample = dataset[index]
                    yield image_of(sample), sample["gt_seg_map"]

        card.training["seconds"] = time.monotonic() - self.began
        card.training.update(check_half_precision(card, weights, samples))
        write_model(self.path, card, weights)

    def _card(self, runner: Runner, kept: str, iteration: int) -> ModelCard:
        facts = {"seed": runner.seed, "checkpoint": kept, "iteration": iteration}
        facts["seconds"] = time.monotonic() - self.began
        score = {"val_mIoU": self.best} if kept == "best" else {}
        return replace(self.card, training=self.card.training | facts | score)

    @master_only
    def _write(self, runner: Runner, kept: str) -> None:
        weights = _weights(runner, is_validating=kept == "best")
        _check_finite(weights, runner.iter)
        write_model(self.path, self._card(runner, kept, runner.iter), weights)


class MissedValidationHook(Hook):
    """On resuming, runs the validation that was due at the checkpoint. MMEngine skips it."""

    priority = "LOWEST"

    def __init__(self, model_file: ModelFileHook) -> None:
        self.model_file = model_file

    def before_train(self, runner: Runner) -> None:
        loop = runner.train_loop
        if not runner.iter or runner.val_loop is None or self.model_file.finished:
            return
        by_epoch = isinstance(loop, EpochBasedTrainLoop)
        done, last = (loop.epoch, loop.max_epochs) if by_epoch else (loop.iter, loop.max_iters)
        if done >= loop.val_begin and (done % loop.val_interval == 0 or done == last):
            runner.val_loop.run()
