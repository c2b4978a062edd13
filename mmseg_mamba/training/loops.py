"""A training loop that resumes quickly."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, islice, repeat
from typing import Any

from mmengine.dataset import InfiniteSampler
from mmengine.runner import IterBasedTrainLoop
from mmengine.utils import digit_version
from mmengine.version import __version__ as mmengine_version
from mmseg.registry import LOOPS
from torch import nn


@LOOPS.register_module()
class ResumableIterLoop(IterBasedTrainLoop):
    """MMEngine's loop, resuming at the same place in the data without loading the past batches."""

    def run(self) -> nn.Module:
        sampler = self.dataloader.sampler
        if self.iter > 0 and isinstance(sampler, InfiniteSampler):
            sampler.__init__(sampler.dataset, sampler.shuffle, sampler.seed)
            deque(islice(sampler.indices, self.iter * self.dataloader.batch_size), maxlen=0)
            # From 0.10.4, MMEngine throws away a batch for each past iteration.
            discarded = self.iter if digit_version(mmengine_version) >= (0, 10, 4) else 0
            self.dataloader_iterator: Iterator[Any] = chain(
                repeat(None, discarded), self.dataloader
            )
        return super().run()
