"""Compiles every kernel launch of a forward and backward pass for a GPU that need not exist.

Run as `python -m tests.ops.compile_triton 90`, without TRITON_INTERPRET. Prints JSON lines.
"""

import json
import re
import subprocess
import sys
import tempfile

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import JITFunction, create_function_from_signature

from mmseg_mamba.ops.deformable import triton_sample
from mmseg_mamba.ops.scan import triton_scan, triton_transpose
from mmseg_mamba.ops.scan.contract import ScanInputs

from .reference import random_inputs


def resources(cubin):
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    registers, stack = re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()
    return dict(registers=int(registers), spilled=int(stack))


def main(capability):
    target = GPUTarget("cuda", capability, 32)
    backend = make_backend(target)
    seen = set()

    def compile_instead(kernel, *arguments, grid, warmup, **options):
        # Triton's own binder, so that the key is the one under which a real launch is cached.
        bind = create_function_from_signature(kernel.signature, kernel.params, backend)
        bound, specialisation, parsed = bind(*arguments, **options)
        key = (kernel.__name__, str(specialisation))
        if key in seen:
            return
        seen.add(key)
        parsed, *source = kernel._pack_args(backend, options, bound, specialisation, parsed)
        compiled = triton.compile(ASTSource(kernel, *source), target, parsed.__dict__)
        report = dict(kernel=kernel.__name__, dtype=str(dtype), **resources(compiled.asm["cubin"]))
        print(json.dumps(report | dict(length=length, shared=compiled.metadata.shared)))

    JITFunction.run = compile_instead
    triton_scan._programs_wanted = lambda device: 4096
    for dtype in torch.float32, torch.bfloat16:
        for batch, length in (2, 91), (1, 1), (16, 64), (3, 256), (1, 1000):
            tensors = random_inputs(4, batch, length, 128, 16)
            tensors |= {name: tensors[name].to(dtype) for name in ("x", "delta", "B", "C")}
            inputs = ScanInputs(*tensors.values(), None)
            y, states = triton_scan.forward(inputs, True, True)
            triton_scan.backward(inputs, True, states, y[:1])
            triton_transpose.copy_tokens(y.mT.contiguous().mT, y)
            features = y.view(4, batch, length, 8, 16)
            points = features.new_empty(4, batch, length, 8, 9, 3)
            triton_sample.backward(features, points, triton_sample.forward(features, points))


if __name__ == "__main__":
    main(int(sys.argv[1]))
