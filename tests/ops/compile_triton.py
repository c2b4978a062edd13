"""Compiles every kernel launch of a forward and backward pass for a GPU that need not exist.

Run as `python -m tests.ops.compile_triton 90`, without TRITON_INTERPRET. Prints JSON lines.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel

from mmseg_mamba.ops.causal_conv.triton_conv import CausalConvolution
from mmseg_mamba.ops.deformable import triton_sample
from mmseg_mamba.ops.scan import triton_scan

from .reference import random_inputs


def resources(cubin):
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    registers, stack = re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()
    return dict(registers=int(registers), spilled=int(stack))


class Driver:
    """Stands in for the card. A launch only checks that it was given every parameter."""

    utils = SimpleNamespace(
        load_binary=lambda *_: (1, 1, 0, 0, 1024),
        get_device_properties=lambda _: {"max_shared_mem": 48 * 1024},
        unload_module=lambda *_: None,
    )

    def __init__(self, capability):
        self.get_current_target = lambda: GPUTarget("cuda", capability, 32)
        self.get_current_device = self.get_current_stream = lambda *_: 0

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, stream, function, packed, described, entering, leaving, *parameters):
            assert len(parameters) == len(source.fn.arg_names)

        return launch


def scan(tensors, channels_first):
    plan = triton_scan.Plan(tensors, channels_first, True)
    y, states = plan.forward(tensors, True)
    plan.backward(tensors, states, y)
    return y


def main(capability):
    triton.runtime.driver.set_active(Driver(capability))
    triton_scan._programs_wanted = lambda device: 4096
    load = CompiledKernel._init_handles

    def report(kernel):
        if kernel.module is None:
            print(json.dumps(dict(kernel=kernel.name, length=length, **resources(kernel.kernel))))
        load(kernel)

    CompiledKernel._init_handles = report
    for dtype in torch.float32, torch.bfloat16:
        for batch, length in (2, 64), (1, 1), (16, 91), (3, 128), (1, 1000):
            tensors = random_inputs(4, batch, length, 128, 16).values()
            tensors = [each.to(dtype) if each.ndim == 4 else each for each in tensors]
            y = scan([*tensors, torch.arange(length).repeat(4, 1)], channels_first=False)
            if dtype == torch.bfloat16:
                first = [t[0].mT.contiguous() if t.ndim == 4 else t[0] for t in tensors]
                scan([*first, None], channels_first=True)
            features = y.view(4, batch, length, 8, 16)
            points = features.new_empty(4, batch, length, 8, 9, 3)
            triton_sample.backward(features, points, triton_sample.forward(features, points))
            weight, bias = torch.ones(128, 1, 4, requires_grad=True), torch.ones(128)
            CausalConvolution.apply(y[0], weight, bias).backward(y[0])


if __name__ == "__main__":
    main(int(sys.argv[1]))
