"""Remembers what was found in a folder's files, for as long as they stay as they are.

The record is JSON in the user's cache folder, so the data can be read-only.
"""

import hashlib
import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import cv2
import PIL
from platformdirs import user_cache_path

from ..geo.local import referenced_files
from ..io.image_files import IMAGE_SUFFIXES
from ..utils.console import OnProgress
from ..utils.errors import InputError
from ..utils.files import atomic_write
from ..utils.threads import THREADS

Job = TypeVar("Job", bound=tuple[Any, ...])
Facts = dict[str, Any]  # plain data; with "problems" if anything is wrong

# FAT keeps times in steps of 2 s, so a file this fresh could change again without a trace.
SETTLING_SECONDS = 2.0
_KEPT_SECONDS = 90 * 24 * 3600
_READER_FOLDERS = ("datasets", "io", "geo", "utils")


def read_cached(
    root: Path,
    settings: object,
    read: Callable[[Job], Facts],
    jobs: Sequence[Job],
    on_progress: OnProgress | None = None,
) -> dict[Job, Facts]:
    """`read` each job in threads, unless its files are as when it was last read with `settings`.

    A job is a tuple of its files' paths and whatever else `read` needs. Facts with problems are
    not kept, since the cause may lie outside the file.
    """
    folder = Path(os.environ.get("MMSEG_MAMBA_CACHE") or user_cache_path("mmseg-mamba")) / "checks"
    path = folder / f"{_digest(repr([root.resolve(), settings]).encode())}.json"
    entries, stamper = _load(path), _Stamper()
    found: dict[Job, Facts] = {}
    unread = {}
    for job in jobs:
        files = [part for part in job if isinstance(part, Path)]
        # Stamped before it is read, so that a change in between shows next time.
        name, stamp = _name(job, root), stamper.stamp(files)
        if stamp is not None and name in entries and entries[name][0] == stamp:
            found[job] = entries[name][1]
        else:
            unread[job] = name, stamp

    def read_or_blame(job: Job) -> Facts:
        try:
            return read(job)
        except InputError as error:
            return {"problems": [str(error)]}

    learnt = {}
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            for job, facts in zip(unread, pool.map(read_or_blame, unread), strict=True):
                found[job], (name, stamp) = facts, unread[job]
                if stamp is not None and not facts.get("problems"):
                    learnt[name] = [stamp, facts]
                if on_progress is not None:
                    on_progress(len(found), len(jobs))
    finally:  # an interrupted check goes on from where it was
        if learnt:
            _store(path, entries | learnt)
    return {job: found[job] for job in jobs}


def _name(job: tuple[Any, ...], root: Path) -> str:
    """A job's key in the cache, which does not depend on how `root` was spelt."""
    return repr([str(part).removeprefix(f"{root}{os.sep}") for part in job])


class _Stamper:
    """Tells versions of files apart without opening them."""

    def __init__(self) -> None:
        self._sidecars: dict[Path, dict[str, list[Path]]] = {}

    def stamp(self, files: Sequence[Path]) -> str | None:
        """Identify this version of the files; None if one is missing or was modified just now."""
        try:
            sidecars = [other for path in files for other in self._beside(path)]
            for vrt in (path for path in files if path.suffix.lower() == ".vrt"):
                sidecars += referenced_files(vrt)
            states = [path.stat() for path in (*files, *sidecars)]
        except (OSError, InputError):
            return None
        now = time.time()
        if any(abs(now - t) < SETTLING_SECONDS for s in states for t in (s.st_mtime, s.st_ctime)):
            return None
        # Copying tools keep size and mtime, but can't keep ctime.
        marks = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in states]
        return _digest(repr(marks).encode())

    def _beside(self, raster: Path) -> list[Path]:
        """A raster's sidecars, such as a.tfw, from which GDAL takes its nodata, mask and grid."""
        if raster.parent not in self._sidecars:
            by_stem = defaultdict(list)
            for path in sorted(raster.parent.iterdir()):
                parts = path.name.lower().split(".")
                for count in range(1, len(parts)) if f".{parts[-1]}" not in IMAGE_SUFFIXES else ():
                    by_stem[".".join(parts[:count])].append(path)
            self._sidecars[raster.parent] = by_stem
        return self._sidecars[raster.parent].get(raster.stem.lower(), [])


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@cache
def _reader_version() -> bytes:
    """A hash of the code that reads files, since other code may find other facts in them."""
    package = Path(__file__).parents[1]
    sources = sorted(path for name in _READER_FOLDERS for path in (package / name).rglob("*.py"))
    libraries = f"{cv2.__version__} {PIL.__version__}".encode()
    return _digest(libraries + b"".join(path.read_bytes() for path in sources)).encode()


def _seal(body: bytes) -> bytes:
    return _digest(_reader_version() + body).encode()


def _load(path: Path) -> dict[str, Any]:
    """Read a record. It is empty if the file is missing, damaged or written by other code."""
    try:
        seal, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return {}
    return json.loads(body) if seal == _seal(body) else {}


def _store(path: Path, entries: dict[str, Any]) -> None:
    body = json.dumps(entries, separators=(",", ":")).encode()
    with suppress(OSError):  # without a record, the next start is only slower
        with atomic_write(path) as partial:
            partial.write_bytes(_seal(body) + b"\n" + body)
        for other in path.parent.glob(f"{'[0-9a-f]' * len(path.stem)}.json"):
            if time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                other.unlink()
