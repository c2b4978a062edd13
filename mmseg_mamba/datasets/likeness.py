"""Finds the images that are copies of each other, or neighbours in a sequence."""

import re
from collections.abc import Sequence

import cv2
import numpy as np

# Of a hash's 256 bits. Unrelated images differ in about 128.
_NEAR = 40
_SIDE, _KEPT = 64, 16
_ORDERINGS, _NEIGHBOURS = 32, 8
_COPY = re.compile(
    r"(?i)(_(jpe?g|png|bmp|webp|tiff?))?\.rf\.[0-9a-z]{8,}$"
    r"|([-_ ]+(aug(mented)?|[hv]?flip(ped)?|rot(ated)?|mirror(ed)?|copy)([-_ ]?\d{1,3})?)+$"
)
_UPLOAD = re.compile(r"(?<![^/])(?!\d{8})[0-9a-f]{8}-")  # what Label Studio puts before a name
_NUMBER = re.compile(r"\d+")


def shrunk(pixels: np.ndarray, side: int) -> np.ndarray:
    """The first three of `(H, W, bands)` as a float32 square."""
    step = max(min(pixels.shape[:2]) // (4 * side), 1)
    bands = np.ascontiguousarray(pixels[::step, ::step, :3])
    small = cv2.resize(bands, (side, side), interpolation=cv2.INTER_AREA)
    return np.nan_to_num(np.atleast_3d(small).astype(np.float32))


def perceptual_hash(pixels: np.ndarray) -> str | None:
    """The signs of the coarsest frequencies of `(H, W, bands)`; None if it is blank."""
    grey = shrunk(pixels, _SIDE).mean(2)
    if grey.min() == grey.max():
        return None
    return np.packbits(cv2.dct(grey)[:_KEPT, :_KEPT] > 0).tobytes().hex()


def near_pairs(hashes: Sequence[str | None]) -> list[tuple[int, int]]:
    """The indices of near-duplicates, the nearest first.

    Each is compared only with its neighbours in several orderings, so this takes no quadratic time.
    """
    known = np.flatnonzero([each is not None for each in hashes])
    packed = np.frombuffer(bytes.fromhex("".join(filter(None, hashes))), np.uint8).reshape(
        -1, _KEPT**2 // 8
    )
    bits, random = np.unpackbits(packed, 1), np.random.default_rng(0)
    ones = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1).sum(1, dtype=np.uint8)
    found: dict[tuple[int, int], int] = {}
    for _ in range(_ORDERINGS):
        order = np.argsort(bits[:, random.choice(bits.shape[1], 32, False)] @ 2 ** np.arange(32))
        ordered = packed[order]
        for gap in range(1, _NEIGHBOURS + 1):
            apart = ones[ordered[gap:] ^ ordered[:-gap]].sum(1)
            near = np.flatnonzero(apart <= _NEAR)
            pairs = np.sort([known[order[near]], known[order[near + gap]]], 0).T.tolist()
            found |= zip(map(tuple, pairs), apart[near].tolist(), strict=True)
    return sorted(found, key=lambda pair: (found[pair], pair))


def original_of(name: str) -> str:
    """The name without what marks an augmented copy."""
    return _COPY.sub("", _COPY.sub("", name)) or name


def place_in_sequence(name: str) -> tuple[str, tuple[int, ...]]:
    """The name without its numbers, and those. Sorting by this puts frames in their order."""
    original = _UPLOAD.sub("", original_of(name))
    return _NUMBER.sub("#", original), tuple(map(int, _NUMBER.findall(original)))
