"""Says what a full disk or too little memory means for a run, and how to go on."""

import logging
import sys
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
        else:
            raise
        kept = checkpoints_in(work_dir)
        if kept:
            raise InputError(f"{what}. {kept[0]} is kept. {remedy}, then add --resume.") from error
        raise InputError(f"{what}. {remedy}, then start again.") from error


def raise_write_errors(handler: logging.FileHandler) -> None:
    """Make a full disk raise, where Python's logging would print a traceback and carry on."""
    report = handler.handleError

    def handle(record: logging.LogRecord) -> None:
        error = sys.exc_info()[1]
        if isinstance(error, OSError) and error.errno in NO_SPACE:
            raise OSError(error.errno, error.strerror, handler.baseFilename) from None
        report(record)

    handler.handleError = handle  # type: ignore[method-assign]
