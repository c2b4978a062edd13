"""What a run leaves in its work dir."""

import copy
import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmengine.config import Config
from mmengine.dist import is_main_process, master_only

from ..compat import set_formatting
from ..errors import InputError
from ..files import delete_partials, replacing

MODEL_FILE = "model.pth"
CONFIG_FILE = "resolved_config.py"
METRICS_FILE = "metrics.json"
_LATEST_POINTER = "last_checkpoint"
_LOCK = ".lock"


def checkpoints_in(work_dir: Path) -> list[Path]:
    """Those to resume from, newest first. A kill can leave MMEngine's pointer empty or missing."""
    steps = {
        path: int(numbered[1])
        for path in work_dir.glob("*.pth")
        if (numbered := re.fullmatch(r"(?:iter|epoch)_(\d+)\.pth", path.name))
    }
    found = sorted(steps, key=steps.__getitem__, reverse=True)
    pointer = work_dir / _LATEST_POINTER
    recorded = Path(pointer.read_text(errors="replace").strip() if pointer.is_file() else "")
    # It holds an absolute path, which is stale once the folder has been moved or copied.
    candidates = [work_dir / recorded.name, *(found or [recorded])]
    return [path for path in dict.fromkeys(candidates) if path.is_file()]


def started_from(work_dir: Path, weights: str) -> bool:
    """Whether the saved config names `weights`, which that of a resumed run never does."""
    saved = work_dir / CONFIG_FILE
    return saved.is_file() and repr(weights) in saved.read_text(encoding="utf-8")


@contextmanager
def claimed(work_dir: Path) -> Iterator[None]:
    """Keep other runs out. The system drops the lock with the process, however that ends."""
    if not is_main_process():
        yield
        return
    work_dir.mkdir(parents=True, exist_ok=True)
    with (work_dir / _LOCK).open("ab") as lock:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
            else:  # unlike flock, it is not held on by loader workers that outlive a kill
                os.lockf(lock.fileno(), os.F_TLOCK, 0)
        except OSError as error:  # any other means a file system without locks
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise InputError(
                    f"{work_dir} is in use by a run that is still going. Choose another --work-dir."
                ) from None
        delete_partials(work_dir, "*.pth")
        yield


@master_only
def save_config(config: Config, work_dir: Path) -> None:
    config = copy.deepcopy(config)
    set_formatting(config, True)
    for key in "experiment_name", "work_dir":  # a later run or test must not land here
        config.pop(key, None)
    if config.resume:
        config.resume, config.load_from = False, None
    with replacing(work_dir / CONFIG_FILE) as partial:
        partial.write_text(config.pretty_text, encoding="utf-8")
