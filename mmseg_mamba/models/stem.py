import torch
from torch import Tensor


def adapt_stem(weight: Tensor, bands: int) -> Tensor:
    """A first convolution's weight for another number of bands.

    Bands that it had keep their filters, and new ones get the mean filter. An image that is the
    same in every band gives the same output as before.
    """
    extra = weight.mean(1, keepdim=True).expand(-1, max(bands - weight.shape[1], 0), -1, -1)
    kept = torch.cat([weight[:, :bands], extra], 1) * (
        weight.shape[1] / max(bands, weight.shape[1])
    )
    return kept + (weight.sum(1, keepdim=True) - kept.sum(1, keepdim=True)) / bands
