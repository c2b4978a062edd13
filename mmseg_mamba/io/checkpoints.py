"""Reads checkpoints, from which nothing is ever executed."""

import hashlib
import pickle
import warnings
import zipfile
from http.client import HTTPException
from pathlib import Path
from typing import Any

import torch

from ..utils.errors import InputError, memory_shortage
from ..utils.files import atomic_write


def load_safely(path: Path) -> dict[str, Any]:
    """The content of any checkpoint that holds only data."""
    if not path.is_file():
        inside = path / "model.pth"
        hint = f" Did you mean {inside}?" if inside.is_file() else ""
        raise InputError(f"There is no checkpoint file {path}.{hint}")
    _check_checksums(path)
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "TypedStorage is deprecated")  # torch 2.1, of itself
        try:
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise InputError(
                f"{path} is not a checkpoint, or holds objects that could run code when loaded."
            ) from None
        except Exception as error:  # torch has no one type for a file that it can't parse
            if memory_shortage(error):
                raise
            raise InputError(f"{path} is not a checkpoint, or is cut off.") from None
    if not isinstance(checkpoint, dict):
        raise InputError(f"{path} is not a checkpoint: it holds a {type(checkpoint).__name__}.")
    return checkpoint


def _check_checksums(path: Path) -> None:
    """torch writes a checksum for each tensor, but does not read them."""
    try:
        with zipfile.ZipFile(path) as archive:
            has_checksums = any(entry.CRC for entry in archive.infolist())
            damaged = archive.testzip() if has_checksums else None
    except Exception:  # torch's older format, or a fault that loading will report
        return
    if damaged:
        raise InputError(f"{path} is damaged: the checksum of its {damaged} is wrong.")


def local_file(source: str | Path) -> Path:
    """A path as it is. A URL is downloaded once, into torch's cache."""
    if "://" not in str(source):
        return Path(source).expanduser()
    # By the whole URL, since many files are called model.pth.
    name = hashlib.sha256(str(source).encode()).hexdigest()[:16]
    path = Path(torch.hub.get_dir(), "checkpoints", f"{name}.pth")
    if not path.exists():
        try:
            with atomic_write(path) as partial:
                torch.hub.download_url_to_file(str(source), str(partial))
                load_safely(partial)  # or a proxy's error page would be kept for ever
        except (OSError, ValueError, HTTPException) as error:
            reason = (
                "it is no checkpoint, or could run code" if isinstance(error, InputError) else error
            )
            raise InputError(
                f"{source} can't be downloaded: {reason}. Fetch it yourself, and give the file."
            ) from None
    return path
