"""Writes the checkpoints that a run resumes from, so that a usable one is always there."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import master_only
from mmengine.hooks import CheckpointHook
from mmengine.logging import HistoryBuffer
from mmengine.runner import Runner

from ..config.work_dir import checkpoints_in
from ..utils.errors import InputError

_STATE = ("message_hub", "optimizer", "param_schedulers")


class CarefulCheckpointHook(CheckpointHook):
    """Deletes an old checkpoint after writing the new one. MMEngine's hook deletes it first."""

    def __init__(self, max_keep_ckpts: int = -1, **settings: Any) -> None:
        super().__init__(**settings)
        self.most_kept = max_keep_ckpts
        self.has_none = False

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        self.has_none = not checkpoints_in(Path(runner.work_dir))

    def before_val(self, runner: Runner) -> None:
        """Save a checkpoint first, or a run killed after writing model.pth would look finished."""
        if self.has_none:
            meta = {"epoch": runner.epoch, "iter": runner.iter}
            self._save_checkpoint_with_step(runner, self._step(runner), meta)

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, int]) -> None:
        super()._save_checkpoint_with_step(runner, step, meta)
        self.has_none = False
        self._delete_older(step)

    def after_train(self, runner: Runner) -> None:
        super().after_train(runner)
        self._delete_older(self._step(runner))  # in case a kill came just after the last one

    def _step(self, runner: Runner) -> int:
        return runner.epoch if self.by_epoch else runner.iter

    @master_only
    def _delete_older(self, newest: int) -> None:
        if self.most_kept < 1:
            return
        steps = {
            step
            for name in self.file_backend.list_dir_or_file(self.out_dir, list_dir=False)
            for step in map(int, re.findall(r"\d+", name))
            if name == self.filename_tmpl.format(step) and step <= newest
        }
        for step in sorted(steps)[: -self.most_kept]:
            name = self.filename_tmpl.format(step)
            self.file_backend.remove(self.file_backend.join_path(self.out_dir, name))

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        checkpoint.update({key: _as_data(checkpoint[key]) for key in _STATE if key in checkpoint})
        checkpoint["meta"] = _as_data(checkpoint["meta"])


def _as_data(value: Any) -> Any:
    """Convert a run's state to plain data for safe loading. Functions come from the config
    again."""
    if isinstance(value, HistoryBuffer):
        return [torch.as_tensor(np.asarray(column)) for column in value.data]
    if isinstance(value, Mapping):
        return {key: _as_data(item) for key, item in value.items() if not callable(item)}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_as_data, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def prepare_to_resume(checkpoint: dict[str, Any], path: Path) -> None:
    """Rebuild the log buffers in place, and remove what MMEngine would execute or delete."""
    try:
        meta, hub = checkpoint["meta"], checkpoint["message_hub"]
        meta.pop("config", None)  # it would be executed
        meta.update({key: int(meta[key]) for key in ("epoch", "iter")})
        hub["log_scalars"] = {
            name: HistoryBuffer(*map(np.asarray, log)) if isinstance(log, list) else log
            for name, log in hub["log_scalars"].items()
        }
        if checkpoint.get("optimizer", {}).get("loss_scaler") == {}:
            del checkpoint["optimizer"]["loss_scaler"]  # bfloat16's, which float16's would refuse
        # `save_best` deletes whatever file or folder these name.
        for key in [key for key in hub["runtime_info"] if key.startswith("best_ckpt")]:
            name = Path(hub["runtime_info"].pop(key)).name
            if name.startswith("best_") and path.with_name(name).is_file():
                hub["runtime_info"][key] = str(path.with_name(name))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"Can't resume {path}, which is damaged: {error!r}.") from None
