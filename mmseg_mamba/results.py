"""Result files, which a rerun may replace or skip, while everything else is left alone.

Beside the results, a hidden folder records for each what it was made from and its checksum.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import InputError
from .files import replacing

_RECORDS = ".mmseg-mamba"


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _origin(source: Path | None) -> str:
    """Hashed, so that sharing results does not share the user's paths."""
    return hashlib.sha256(bytes(source.resolve()) if source else b"").hexdigest()


def _record_path(path: Path) -> Path:
    return path.parent / _RECORDS / f"{path.name}.json"


def _record(path: Path) -> dict[str, Any]:
    try:
        return json.loads(_record_path(path).read_bytes())
    except (OSError, ValueError):
        return {}


def check_replaceable(path: Path, source: Path | None) -> str | None:
    """Raise unless `path` is free, or is `source`'s result as we left it. Returns its checksum."""
    if not path.exists():
        return None
    record = _record(path)
    if not record or not path.is_file():
        reason = "is not an earlier result"
    elif record.get("origin") != _origin(source):
        reason = "is the result for another input"
    elif record.get("growing"):
        return None
    elif (digest := file_digest(path)) not in (record.get("digest"), record.get("replaces")):
        reason = "has been changed since it was written"
    else:
        return digest
    raise InputError(f"{path} {reason} and would be lost; move it, or choose another folder.")


@contextmanager
def writing_result(
    path: Path, source: Path | None, notes: dict[str, Any] | None = None
) -> Iterator[Path]:
    """Yield a hidden path to write to, which then becomes `path`."""
    earlier = check_replaceable(path, source)
    with replacing(path) as partial:
        yield partial
        # The record goes first and knows both versions, so a kill in between orphans neither.
        record = {"origin": _origin(source), "digest": file_digest(partial), "replaces": earlier}
        with replacing(_record_path(path)) as partial_record:
            partial_record.write_text(json.dumps(record | {"notes": notes}), encoding="utf-8")


def result_notes(path: Path) -> dict[str, Any] | None:
    """The notes with which `path` was written, if it is still just as it was then."""
    record = _record(path)
    intact = record and path.is_file() and file_digest(path) == record.get("digest")
    return record.get("notes") if intact else None


def recorded_notes(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The results in and below `folder` that were written with notes."""
    for record in sorted(folder.glob(f"**/{_RECORDS}/*.json")):
        path = record.parents[1] / record.stem
        if path.is_file() and (notes := _record(path).get("notes")):
            yield path, notes


@contextmanager
def writing_in_place(path: Path, source: Path | None) -> Iterator[None]:
    """For a result that others read as it grows, and whose own content says if it is finished."""

    def record(**facts: Any) -> None:
        with replacing(_record_path(path)) as partial:
            partial.write_text(json.dumps({"origin": _origin(source), **facts}), encoding="utf-8")

    check_replaceable(path, source)
    record(growing=True)
    try:
        yield
    finally:
        if path.is_file():
            record(digest=file_digest(path))
