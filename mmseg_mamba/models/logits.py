"""What logits mean. A single channel is the log-odds of class 1 against class 0."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from ..utils.errors import InputError

DEFAULT_THRESHOLD = 0.5


def class_probabilities(logits: Tensor) -> Tensor:
    """float32 `(N, classes, H, W)` from `(N, classes or 1, H, W)`."""
    logits = logits.float()
    return torch.cat([-logits, logits], 1).sigmoid() if logits.shape[1] == 1 else logits.softmax(1)


def choose_classes(channels: Iterable[Tensor], threshold: float | None) -> Tensor:
    """Each pixel's class as uint8, from up to 255 channels of logits.

    They come one at a time, so a caller need not hold them all; on CPU it also beats `argmax`.
    """
    channels = iter(channels)
    best, chosen = next(channels), None
    for index, logits in enumerate(channels, 1):
        # Indices only rise, so the latest winner is the largest.
        wins = (logits > best).to(torch.uint8) * index
        chosen = wins if chosen is None else torch.maximum(chosen, wins)
        best = torch.maximum(best, logits)
    if chosen is not None:
        return chosen
    return (best > logit_limit(threshold)).to(torch.uint8)


def logit_limit(threshold: float | None) -> float:
    """The single logit above which a pixel is of class 1."""
    threshold = DEFAULT_THRESHOLD if threshold is None else threshold
    if not 0 < threshold < 1:
        raise InputError(f"A head's threshold must lie between 0 and 1, not {threshold}.")
    return math.log(threshold / (1 - threshold))
