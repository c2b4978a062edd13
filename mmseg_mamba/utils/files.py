"""Writing files so that none is ever left half written."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_write(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write to; it becomes `path` only if the block succeeds.

    `durable` waits for the disk first, so that a power cut can't leave `path` empty either.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        if durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno in NO_SPACE and error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def real_path(path: Path) -> Path:
    """`path.resolve()`, which before Python 3.13 raises on a loop of symbolic links."""
    return Path(os.path.realpath(path))


def delete_partials(folder: Path, pattern: str) -> None:
    """Delete the temporary files that a killed process left while writing `pattern`."""
    for partial in folder.glob(f".{pattern}.*.partial"):
        partial.unlink(missing_ok=True)
