import os
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    # Triton reads this as it is imported.
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def real_data():
    if not os.environ.get("MMSEG_MAMBA_DATA"):
        pytest.skip("MMSEG_MAMBA_DATA is not set")
    return Path(os.environ["MMSEG_MAMBA_DATA"])
