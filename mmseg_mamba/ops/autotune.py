"""Picks among equivalent implementations by timing them on the first real inputs."""

import time
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence

import torch
from torch import Tensor

from .dispatch import is_traced

Implementation = Callable[..., Tensor]

# A challenger must be clearly faster, so that noise does not change the choice from run to run.
_MARGIN = 0.8
_REPEATS = 3


class Autotuner:
    """Calls the fastest of `implementations` that agrees with the first, which is trusted."""

    def __init__(self, implementations: Mapping[str, Implementation]) -> None:
        self.implementations = dict(implementations)
        self.winners: dict[Hashable, str] = {}
        self.failed: set[str] = set()

    def __call__(self, *tensors: Tensor) -> Tensor:
        trusted = next(iter(self.implementations))
        if is_traced() or torch.are_deterministic_algorithms_enabled():
            return self.implementations[trusted](*tensors)
        training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        sizes = [(tensor.numel().bit_length() // 2, tensor.dtype) for tensor in tensors]
        key = (tensors[0].device, training, *sizes)
        if key not in self.winners:
            self.winners[key] = self._run(trusted, tensors, training)
        return self.implementations[self.winners[key]](*tensors)

    def _run(self, trusted: str, tensors: Sequence[Tensor], training: bool) -> str:
        winner, (best, expected) = trusted, self._time(trusted, tensors, training)
        for name in [name for name in self.implementations if name not in {trusted, *self.failed}]:
            try:
                seconds, results = self._time(name, tensors, training)
                for got, wanted in zip(results, expected, strict=True):
                    if not (got - wanted).float().norm() <= 0.05 * wanted.float().norm() + 1e-4:
                        raise ArithmeticError(f"its results differ from those of {trusted}")
            except Exception as error:  # a broken binary package can raise anything
                self.failed.add(name)
                if not isinstance(error, ModuleNotFoundError):
                    warnings.warn(f"Not using {name}: {error}", stacklevel=3)
                continue
            if seconds < _MARGIN * best:
                winner, best = name, seconds
        return winner

    def _time(
        self, name: str, tensors: Sequence[Tensor], training: bool
    ) -> tuple[float, list[Tensor]]:
        """The best of a few calls, of which the first also compiles; and the results."""
        leaves = [tensor.detach().requires_grad_(training) for tensor in tensors]
        times = []
        for _ in range(_REPEATS):
            start = time.perf_counter()
            out = self.implementations[name](*leaves)
            gradients = torch.autograd.grad(out, leaves, out.detach().sign()) if training else ()
            if out.is_cuda:
                torch.cuda.synchronize(out.device)
            times.append(time.perf_counter() - start)
        return min(times), [out.detach(), *gradients]
