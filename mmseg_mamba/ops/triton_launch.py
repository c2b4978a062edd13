"""Launches a Triton kernel without working out afresh which compiled form it needs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import triton
from torch import Tensor

ALIGNMENT = 16  # bytes; Triton compiles another kernel for a pointer that lacks it
FUSED_MULTIPLY_ADDS: dict[str, Any] = {"enable_fp_fusion": True}  # the default before Triton 3.10

# A compiled kernel's call is not a documented interface. These releases' sources agree on it;
# any other release gets Triton's ordinary launch, which is slower.
_VERSION = tuple(int(part) for part in triton.__version__.split(".")[:2])
_KNOWN_CALL = (3, 3) <= _VERSION <= (3, 9)


class Launch:
    """`kernel` on the current device, compiled at once, with all fixed but its leading tensors.

    Args:
        types: Those of the tensors, or None for one that is left out. Each tensor must be aligned,
            unless the kernel lists it in `do_not_specialize`.
        settings: The other parameters by name; any that the kernel lacks are passed over.
    """

    def __init__(
        self,
        kernel: Any,
        programs: int,
        types: Sequence[torch.dtype | None],
        settings: dict[str, Any],
        **options: int,
    ) -> None:
        self.rest = [settings[name] for name in kernel.arg_names[len(types) :]]
        options = FUSED_MULTIPLY_ADDS | options
        self.kernel, self.grid, self.options = kernel, (programs, 1, 1), options
        self.compiled = None
        if _KNOWN_CALL and isinstance(kernel, triton.JITFunction):  # else it is interpreted
            self.compiled = kernel.warmup(*types, *self.rest, grid=self.grid, **options)
            self.run = self.compiled.run  # which loads it
            self.handles = self.compiled.function, self.compiled.packed_metadata, None, None, None
            driver = triton.runtime.driver.active
            self.stream = partial(driver.get_current_stream, driver.get_current_device())

    def __call__(self, *tensors: Tensor | None) -> None:
        if self.compiled is None:
            self.kernel[self.grid](*tensors, *self.rest, **self.options)
        else:
            addresses = [None if each is None else each.data_ptr() for each in tensors]
            self.run(*self.grid, self.stream(), *self.handles, *addresses, *self.rest)
