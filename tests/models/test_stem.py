import pytest
import torch

from mmseg_mamba.models.stem import adapt_stem


@pytest.mark.parametrize("bands", [1, 2, 3, 4, 13])
def test_a_grey_picture_gives_the_same_output(bands):
    weight, grey = torch.randn(4, 3, 3, 3), torch.randn(1, 1, 5, 5)
    got = torch.conv2d(grey.expand(-1, bands, -1, -1), adapt_stem(weight, bands))
    torch.testing.assert_close(got, torch.conv2d(grey.expand(-1, 3, -1, -1), weight))


def test_the_first_bands_keep_their_filters():
    weight = torch.randn(4, 3, 3, 3)
    torch.testing.assert_close(adapt_stem(weight, 6)[:, :3], weight / 2)
