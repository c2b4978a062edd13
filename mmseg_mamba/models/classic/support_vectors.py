from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...registry import register_part
from .base import FittedHead, require_scikit_learn

_KERNEL_VALUES_AT_ONCE = 2**19
_NEVER = -1e4


@register_part
class SupportVectorHead(FittedHead):
    """scikit-learn's SVM with a radial kernel; with over two classes, each against the rest."""

    arrays = dict.fromkeys(("vectors", "coefficients", "intercepts"), torch.float32)
    vectors: Tensor
    coefficients: Tensor
    intercepts: Tensor

    def __init__(self, C: float = 10.0, max_pixels: int = 4000, **settings: Any) -> None:
        super().__init__(max_pixels=max_pixels, **settings)
        self.C = C

    def fit(self, pixels: np.ndarray, labels: np.ndarray, weights: np.ndarray, seed: int) -> None:
        require_scikit_learn()
        from sklearn.svm import SVC

        coefficients = np.zeros((len(pixels), self.out_channels))
        intercepts = np.full(self.out_channels, _NEVER)
        for channel, label in enumerate([1] if self.out_channels == 1 else range(self.num_classes)):
            if (labels == label).any():
                # The bands are standardised, so this is scikit-learn's own choice of gamma.
                machine = SVC(C=self.C, gamma=1 / pixels.shape[1]).fit(
                    pixels, labels == label, weights
                )
                coefficients[machine.support_, channel] = machine.dual_coef_[0]
                intercepts[channel] = machine.intercept_[0]
        used = coefficients.any(1)
        self.keep(vectors=pixels[used], coefficients=coefficients[used], intercepts=intercepts)

    def score(self, pixels: Tensor) -> Tensor:
        # -gamma |p - v|^2 as one product, of [p, |p|^2, 1] and [2v, -1, -|v|^2].
        def extended(points: Tensor) -> tuple[Tensor, Tensor]:
            squares = (points * points).sum(1, keepdim=True)
            return squares, torch.ones_like(squares)

        left = torch.cat([pixels, *extended(pixels)], 1)
        right = torch.cat([2 * self.vectors, -torch.cat(extended(self.vectors)[::-1], 1)], 1)
        right = right.T / pixels.shape[1]
        parts = left.split(max(1, _KERNEL_VALUES_AT_ONCE // len(self.vectors)))
        scores = [(part @ right).clamp_(min=-60).exp_() @ self.coefficients for part in parts]
        return torch.cat(scores) + self.intercepts
