from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...registry import register_part
from ...utils.errors import InputError
from .base import FittedHead

_STEEPNESS = 20.0  # logits for each unit of the index; it shapes the confidence only


@register_part
class WaterIndexHead(FittedHead):
    """NDWI, (green - near-infrared) / (green + near-infrared), against a limit.

    Args:
        green, nir: Their places among the model's bands, from 1. With four bands the default is
            2 and 4, which suits both RGBN and BGRN.
        limit: Water lies above it. Default: the limit that errs least on the training pixels.
    """

    arrays = {"cut": torch.float32}  # the limit, and 1 or -1 as class 1 lies above or below it
    cut: Tensor

    def __init__(
        self,
        green: int | None = None,
        nir: int | None = None,
        limit: float | None = None,
        max_pixels: int = 200_000,
        **settings: Any,
    ) -> None:
        super().__init__(max_pixels=max_pixels, **settings)
        if self.num_classes != 2:
            raise InputError(f"NDWI tells two classes apart, not {self.num_classes}.")
        self.green, self.nir, self.limit = green, nir, limit

    def _index(self, pixels: Tensor) -> Tensor:
        bands = pixels.shape[1]
        green, nir = (self.green or 2, self.nir or 4) if bands == 4 else (self.green, self.nir)
        if not (
            green and nir and green != nir and 1 <= min(green, nir) <= max(green, nir) <= bands
        ):
            raise InputError(
                f"Which of the {bands} bands are green and near-infrared? Add --cfg-options "
                "model.decode_head.green=N model.decode_head.nir=N, counting from 1."
            )
        # Corrected reflectance can dip below zero over water, which would turn the index over.
        green_values, nir_values = (pixels[:, band - 1].clamp(min=0) for band in (green, nir))
        return (green_values - nir_values) / (green_values + nir_values).clamp(min=1e-12)

    def fit(self, pixels: np.ndarray, labels: np.ndarray, weights: np.ndarray, seed: int) -> None:
        index = self._index(torch.from_numpy(pixels)).numpy()
        side = 1 if index[labels == 1].mean() >= index[labels == 0].mean() else -1
        values, places = np.unique(index, return_inverse=True)
        # What is gained by moving the limit past each value: right for the class that lies below.
        gains = np.bincount(places, weights * np.where(labels == 1, -side, side)).cumsum()
        best = gains.argmax()
        fitted = values[best : best + 2].mean()
        self.keep(cut=[fitted if self.limit is None else self.limit, side])

    def score(self, pixels: Tensor) -> Tensor:
        return (_STEEPNESS * self.cut[1] * (self._index(pixels) - self.cut[0]))[:, None]
