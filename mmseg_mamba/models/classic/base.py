from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...registry import register_part
from ...utils.errors import InputError
from ..logits import DEFAULT_THRESHOLD


@register_part
class RawBands(nn.Module):
    """The backbone of a per-pixel model: none."""

    def __init__(self, in_channels: int = 3) -> None:
        super().__init__()

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (images,)


class FittedHead(nn.Module):
    """Keeps what it learns in buffers, named by `arrays`, whose sizes come with the weights.

    Args:
        max_pixels: It is fitted on at most this many, the same number from each class.
    """

    arrays: Mapping[str, torch.dtype]
    align_corners = False

    def __init__(
        self, num_classes: int, max_pixels: int, threshold: float = DEFAULT_THRESHOLD
    ) -> None:
        super().__init__()
        self.num_classes, self.max_pixels, self.threshold = num_classes, max_pixels, threshold
        self.out_channels = 1 if num_classes == 2 else num_classes
        for name, dtype in self.arrays.items():
            self.register_buffer(name, torch.zeros(0, dtype=dtype))

    def fit(self, pixels: np.ndarray, labels: np.ndarray, weights: np.ndarray, seed: int) -> None:
        """`pixels` are `(n, bands)`. `weights` restore the classes' true shares, and average 1."""
        raise NotImplementedError

    def score(self, pixels: Tensor) -> Tensor:
        """Logits `(n, out_channels)` of `(n, bands)`."""
        raise NotImplementedError

    def keep(self, **arrays: Any) -> None:
        for name, values in arrays.items():
            old = self.get_buffer(name)
            setattr(self, name, torch.as_tensor(values).to(old.device, old.dtype).contiguous())

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        pixels = inputs[0].float().permute(0, 2, 3, 1)
        return self.score(pixels.flatten(0, 2)).unflatten(0, pixels.shape[:3]).permute(0, 3, 1, 2)

    def predict(self, inputs: Sequence[Tensor], batch_img_metas: Any, test_cfg: Any) -> Tensor:
        return self(inputs)

    def _load_from_state_dict(
        self, state_dict: Mapping[str, Tensor], prefix: str, *rest: Any
    ) -> None:  # type: ignore[override]
        self.keep(
            **{
                name: state_dict[prefix + name]
                for name in self.arrays
                if prefix + name in state_dict
            }
        )
        super()._load_from_state_dict(state_dict, prefix, *rest)


def require_scikit_learn() -> None:
    try:
        import sklearn  # noqa: F401
    except ImportError:
        raise InputError("Fitting this model needs this package's `classic` extra.") from None
