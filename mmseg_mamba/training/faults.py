"""Says what a full disk or too little memory means for a run, and how to go on."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..config.work_dir import checkpoints_in
from ..utils.errors import InputError, memory_shortage
from ..utils.files import NO_SPACE


@contextmanager
def explaining_faults(work_dir: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno in NO_SPACE:
            what = f"There is no space to write {error.filename or work_dir} ({error.strerror})"
            remedy = "Free some space"
        elif shortage := memory_shortage(error):
            what = f"Training ran out of memory ({shortage})"
            remedy = "Lower train_dataloader.batch_size with --cfg-options, or use --amp"
        elif advice := _loss_advice(error):
            raise InputError(advice) from error
        else:
            raise
        kept = checkpoints_in(work_dir)
        if kept:
            raise InputError(f"{what}. {kept[0]} is kept. {remedy}, then add --resume.") from error
        raise InputError(f"{what}. {remedy}, then start again.") from error


def _loss_advice(error: Exception) -> str | None:
    """What to do about a known fault in one of MMSeg's own losses."""
    last_file = traceback.extract_tb(error.__traceback__)[-1].filename
    if isinstance(error, IndexError) and last_file.endswith("cross_entropy_loss.py"):
        return (
            "MMSeg's CrossEntropyLoss fails on ignored pixels when it has a class_weight. "
            "Use PixelCrossEntropyLoss in its place."
        )
    for theirs, ours in (
        ("OhemCrossEntropy", "HardPixelCrossEntropyLoss"),
        ("BoundaryLoss", "EdgeLoss"),
    ):
        if isinstance(error, TypeError) and str(error).startswith(f"{theirs}.forward"):
            return f"MMSeg's {theirs} works only in PIDNet's head. Use {ours} in its place."
    return None


def raise_write_errors(handler: logging.FileHandler) -> None:
    """Make a full disk raise, where Python's logging would print a traceback and carry on."""
    report = handler.handleError

    def handle(record: logging.LogRecord) -> None:
        error = sys.exc_info()[1]
        if isinstance(error, OSError) and error.errno in NO_SPACE:
            raise OSError(error.errno, error.strerror, handler.baseFilename) from None
        report(record)

    handler.handleError = handle  # type: ignore[method-assign]
