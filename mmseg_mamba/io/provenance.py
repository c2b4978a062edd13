"""Result files, which a rerun may replace or skip, while everything else is left alone.

Beside the results, a hidden folder records for each what it was made from and its checksum.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from ..utils.errors import InputError
from ..utils.files import atomic_write, real_path

_RECORDS = ".mmseg-mamba"


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _origin(source: Path | None) -> str:
    """Identify a result's input by a hash, so that sharing results does not share paths."""
    return hashlib.sha256(bytes(real_path(source)) if source else b"").hexdigest()


def _record_path(path: Path) -> Path:
    return path.parent / _RECORDS / f"{path.name}.json"


def _record(path: Path) -> dict[str, Any]:
    try:
        return json.loads(_record_path(path).read_bytes())
    except (OSError, ValueError):
        return {}


def is_result(path: Path) -> bool:
    return bool(_record(path))


def _write_record(path: Path, source: Path | None, **facts: Any) -> None:
    with atomic_write(_record_path(path)) as partial:
        partial.write_text(json.dumps({"origin": _origin(source), **facts}), encoding="utf-8")


class ExistingResult(NamedTuple):
    """The state of the path to which a result is to be written."""

    digest: str | None = None  # if it is a finished result that may be replaced
    notes: dict[str, Any] | None = None  # with which it was written, if it is still as it was then
    refusal: str | None = None  # why it may not be replaced

    def check(self) -> None:
        if self.refusal:
            raise InputError(self.refusal)


def inspect_result(path: Path, source: Path | None) -> ExistingResult:
    """Find out whether `path` may be replaced: if it is free, or `source`'s unedited result."""
    if not path.exists():
        return ExistingResult()
    record = _record(path) if path.is_file() else {}
    digest = file_digest(path) if record.get("digest") else None
    notes = record.get("notes") if digest == record.get("digest") else None
    if not record:
        reason = "is not an earlier result"
    elif record.get("origin") != _origin(source):
        reason = "is the result for another input"
    elif record.get("growing") or (digest and digest in (record["digest"], record.get("replaces"))):
        return ExistingResult(digest, notes)
    else:
        reason = "has been changed since it was written"
    refusal = f"{path} {reason} and would be lost; move it, or choose another folder."
    return ExistingResult(None, notes, refusal)


def check_replaceable(path: Path, source: Path | None) -> None:
    inspect_result(path, source).check()


@contextmanager
def writing_result(
    path: Path, source: Path | None, notes: dict[str, Any] | None = None
) -> Iterator[Path]:
    """Yield a hidden path to write to, which then becomes `path`."""
    earlier = inspect_result(path, source)
    earlier.check()
    with atomic_write(path) as partial:
        yield partial
        # The record goes first and knows both versions, so a kill in between orphans neither.
        _write_record(
            path, source, digest=file_digest(partial), replaces=earlier.digest, notes=notes
        )


def result_lock(path: Path) -> filelock.BaseFileLock:
    """A lock on which other commands wait that are about to write the same result."""
    lock = _record_path(path).with_suffix(".lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(lock)


def recorded_notes(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The results in and below `folder` that were written with notes."""
    for record in sorted(folder.glob(f"**/{_RECORDS}/*.json")):
        path = record.parents[1] / record.stem
        if path.is_file() and (notes := _record(path).get("notes")):
            yield path, notes


@contextmanager
def writing_in_place(path: Path, source: Path | None) -> Iterator[None]:
    """Record a result that others read as it grows. Its content says whether it is finished."""
    check_replaceable(path, source)
    _write_record(path, source, growing=True)
    try:
        yield
    finally:
        if path.is_file():
            _write_record(path, source, digest=file_digest(path))
