import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton", minversion="3.5")


@pytest.mark.parametrize("capability", [80, 90])
def test_kernels_compile_once_for_all_sizes(capability):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.ops.compile_triton", str(capability)]
    root = Path(__file__).parents[2]
    result = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    kernels = [json.loads(line) for line in result.stdout.splitlines()]
    names = {"forward_kernel", "carry_kernel", "sweep_forward_kernel", "sweep_back_kernel"}
    names |= {"totals_kernel", "sample_kernel", "conv_kernel"}
    assert {kernel["kernel"] for kernel in kernels} == names
    assert all(kernel["spilled"] == 0 for kernel in kernels)
    assert {kernel["length"] for kernel in kernels} == {64}, "a later size compiled again"
