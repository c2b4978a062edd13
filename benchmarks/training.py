"""A training step on a GPU, at the papers' sizes: ours beside the same network on mamba-ssm.

A step is MMEngine's, with the recipe's optimiser, `--amp`, and a batch that is already loaded.
"""

import argparse
import copy
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
from mamba_ssm_peer import mixer_forward
from measure import (
    hardware,
    peak_bytes,
    print_table,
    time_interleaved,
)
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper
from torch import nn

from mmseg_mamba.config.load import load_config
from mmseg_mamba.models.layers.mamba import MambaMixer
from mmseg_mamba.testing.benchmark import training_step, untrained_trainable
from mmseg_mamba.training.amp import use_mixed_precision
from mmseg_mamba.training.compile import compile_training
from mmseg_mamba.training.cudnn import tuning_cudnn
from mmseg_mamba.utils.process import quieten_libraries

CONFIGS = {
    "hybridseg": "hybridseg/hybridseg_1xb16-800e_railsem19-256x256",
    "hymambanet": "hymambanet/hymambanet_1xb8-200e_loveda-water-512x512",
}


def rows(config: Config, mode: str | None, rounds: int) -> Iterator[list[str]]:
    """Each of ours is timed in turn with the peer. All should agree on the first loss."""
    size, batch = config.model.data_preprocessor.size, config.train_dataloader.batch_size
    use_mixed_precision(config)
    eager = untrained_trainable(config, "cuda")
    peer, compiled = copy.deepcopy(eager), copy.deepcopy(eager)
    for module in peer.modules():
        if isinstance(module, MambaMixer):
            module.forward = partial(mixer_forward, module)
    compile_training(compiled, {"mode": mode})

    def warmed(model: nn.Module) -> tuple[Callable[[], float], float, float]:
        torch.manual_seed(0)
        optimiser = build_optim_wrapper(model, config.optim_wrapper)
        step, start = training_step(config, model, optimiser, batch, size), time.perf_counter()
        losses = [step() for _ in range(4)]
        return step, losses[0], time.perf_counter() - start

    theirs, their_loss, _ = warmed(peer)
    for name, model in {"`--amp`": eager, "`--amp --compile`": compiled}.items():
        ours, loss, warm_up = warmed(model)
        own, other = time_interleaved({"ours": ours, "peer": theirs}, "cuda", rounds).values()
        peaks = ", ".join(f"{peak_bytes(step, 'cuda') / 1e9:.1f}" for step in (ours, theirs))
        ratio, losses = f"{other.median / own.median:.1f}", f"{loss:.3f}, {their_loss:.3f}"
        yield [name, f"{own}, {other}", ratio, peaks, f"{warm_up:.0f}", losses]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=CONFIGS)
    parser.add_argument("--mode", help="torch.compile's, such as reduce-overhead")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    quieten_libraries()
    config = load_config(CONFIGS[arguments.network])
    header = [arguments.network, "ms: ours, peer", "Times as fast", "Peak GB: ours, peer"]
    header += ["Warm-up, s", "First loss: ours, peer"]
    with tuning_cudnn():
        print_table(hardware("cuda"), header, rows(config, arguments.mode, arguments.rounds))


if __name__ == "__main__":
    main()
