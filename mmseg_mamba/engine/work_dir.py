"""What a run leaves in its work dir."""

from pathlib import Path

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
