"""Decodes JPEG files, and notices damage."""

import re
from pathlib import Path

import numpy as np

from .errors import InputError

_SCAN_MARKERS, _HARMLESS_BYTES = [f"d{n}" for n in (*range(8), 9)], 8  # restarts, and the end


def decode_jpeg(path: Path, content: bytes, colours: str) -> np.ndarray | None:
    """Decode to "RGB" or "GRAY", refusing damaged data, which OpenCV and Pillow paint over.

    None for a file that is only unusual, and that those can read.
    """
    import simplejpeg

    try:
        return simplejpeg.decode_jpeg(content, colours, strict=True)
    except ValueError as error:
        if _means_damage(str(error), content):
            raise InputError(f"{path} is cut off or damaged: {error}.") from None
        return None


def _means_damage(complaint: str, content: bytes) -> bool:
    if surplus := re.search(r"(\d+) extraneous bytes before marker 0x(\w+)", complaint):
        # Some cameras pad their data, and some leave a few bytes over.
        count, end = int(surplus[1]), content.rfind(b"\xff\xd9")
        is_padding = len(set(content[end - count : end])) == 1
        return surplus[2] in _SCAN_MARKERS and count > _HARMLESS_BYTES and not is_padding
    return bool(re.search("(?i)corrupt|premature end|marker|bogus|file structure", complaint))
