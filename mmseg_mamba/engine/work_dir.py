"""What a run leaves in its work dir, and the rule that a new run never replaces it."""

from pathlib import Path

from mmengine.config import Config

from ..errors import InputError

MODEL_FILE = "model.pth"
CONFIG_FILE = "resolved_config.py"
METRICS_FILE = "metrics.json"
_LATEST_POINTER = "last_checkpoint"


def latest_checkpoint(work_dir: Path) -> Path | None:
    pointer = work_dir / _LATEST_POINTER
    if not pointer.is_file():
        return None
    # MMEngine records an absolute path, which is stale once the folder has been moved or copied.
    recorded = Path(pointer.read_text().strip())
    return work_dir / recorded.name if (work_dir / recorded.name).is_file() else recorded


def resume_source(config: Config) -> Path | None:
    """The checkpoint that this run continues from, if any. Raises if it would replace a run."""
    work_dir = Path(config.work_dir)
    if work_dir.exists() and not work_dir.is_dir():
        raise InputError(f"The work dir {work_dir} is a file.")
    if config.get("resume"):
        source = Path(config.load_from) if config.get("load_from") else latest_checkpoint(work_dir)
        if source is not None:
            return source
    if any(work_dir.glob("*.pth")):
        can_resume = latest_checkpoint(work_dir) is not None
        advice = "Continue it with --resume, or choose" if can_resume else "Choose"
        raise InputError(f"{work_dir} already holds a run. {advice} another --work-dir.")
    return None
