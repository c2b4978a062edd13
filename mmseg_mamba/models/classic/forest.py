from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...registry import register_part
from ...utils.errors import InputError
from .base import FittedHead, require_scikit_learn


@register_part
class RandomForestHead(FittedHead):
    """scikit-learn's random forest. All trees' nodes lie in one run, each after its parent."""

    arrays = {
        "roots": torch.int32,
        "splits": torch.int32,  # (nodes, 3): the band or, in a leaf, -1; the left and right child
        "limits": torch.float32,
        "shares": torch.float32,  # (nodes, classes)
    }
    roots: Tensor
    splits: Tensor
    limits: Tensor
    shares: Tensor

    def __init__(
        self, trees: int = 150, depth: int = 90, max_pixels: int = 40_000, **settings: Any
    ) -> None:
        super().__init__(max_pixels=max_pixels, **settings)
        self.trees, self.depth = trees, depth

    def fit(self, pixels: np.ndarray, labels: np.ndarray, weights: np.ndarray, seed: int) -> None:
        require_scikit_learn()
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(
            self.trees, max_depth=self.depth, n_jobs=-1, random_state=seed
        )
        self.adopt(forest.fit(pixels, labels, weights))

    def adopt(self, forest: Any) -> None:
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        splits = [
            np.stack(
                [tree.feature.clip(min=-1), tree.children_left + root, tree.children_right + root],
                1,
            )
            for tree, root in zip(trees, roots, strict=True)
        ]
        limits = np.concatenate([tree.threshold for tree in trees])
        # Rounded down, so that float32 pixels fall on the same side as in float64.
        nearest = limits.astype(np.float32)
        limits = np.where(nearest > limits, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        votes = np.concatenate([tree.value[:, 0] for tree in trees])
        shares = np.zeros((len(votes), self.num_classes))
        shares[:, forest.classes_] = votes / votes.sum(1, keepdims=True)
        self.keep(roots=roots, splits=np.concatenate(splits), limits=limits, shares=shares)

    def score(self, pixels: Tensor) -> Tensor:
        from ...ops.cpu.forest import forest_shares

        tensors = (self.roots, self.splits, self.limits, self.shares)
        try:
            shares = forest_shares(pixels.cpu(), *(tensor.cpu() for tensor in tensors))
        except IndexError:
            raise InputError("The model's forest is damaged, or has not been fitted.") from None
        logs = (shares.to(pixels.device) + 1e-6).log()
        return logs[:, 1:] - logs[:, :1] if self.out_channels == 1 else logs
