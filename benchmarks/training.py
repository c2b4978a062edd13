"""A training step on a GPU, at the papers' sizes: ours beside the same network on mamba-ssm.

A step is MMEngine's, with the recipe's optimiser, `--amp`, and a batch that is already loaded.
"""

import argparse
import copy
import time
from collections.abc import Callable
from functools import partial

import torch
from mamba_ssm_peer import mixer_forward
from measure import (
    hardware,
    peak_bytes,
    print_table,
    time_interleaved,
    wait_for_turn,
    without_peers_kernels,
)
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper
from torch import nn

from mmseg_mamba.config.load import load_config
from mmseg_mamba.models.layers.mamba import MambaMixer
from mmseg_mamba.testing.benchmark import training_step, untrained_trainable
from mmseg_mamba.training.amp import use_mixed_precision
from mmseg_mamba.training.compile import compile_training
from mmseg_mamba.utils.process import quieten_libraries

COMPILED = "`--amp --compile`"
CONFIGS = {
    "hybridseg": "hybridseg/hybridseg_1xb16-800e_railsem19-256x256",
    "hymambanet": "hymambanet/hymambanet_1xb8-200e_loveda-water-512x512",
}


def steps(config: Config, mode: str | None) -> dict[str, Callable[[], float]]:
    size, batch = config.model.data_preprocessor.size, config.train_dataloader.batch_size
    use_mixed_precision(config)
    eager = untrained_trainable(config, "cuda")
    peer, compiled = copy.deepcopy(eager), copy.deepcopy(eager)
    for module in peer.modules():
        if isinstance(module, MambaMixer):
            module.forward = partial(mixer_forward, module)
    compile_training(compiled, {"mode": mode})

    def step(model: nn.Module) -> Callable[[], float]:
        torch.manual_seed(0)
        optimiser = build_optim_wrapper(model, config.optim_wrapper)
        return training_step(config, model, optimiser, batch, size)

    return {"mamba-ssm": step(peer), "`--amp`": step(eager), COMPILED: step(compiled)}


def first_steps(step: Callable[[], float]) -> str:
    """The seconds that warming up takes, and the first loss, on which all should agree."""
    start, losses = time.perf_counter(), [step() for _ in range(4)]
    return f"{time.perf_counter() - start:.0f} {losses[0]:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=CONFIGS)
    parser.add_argument("--mode", help="torch.compile's, such as reduce-overhead")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    quieten_libraries()
    without_peers_kernels()
    calls = steps(load_config(CONFIGS[arguments.network]), arguments.mode)
    firsts = [first_steps(calls[COMPILED])]
    wait_for_turn()  # before the others, which need more memory than a shared card has
    firsts[:0] = [first_steps(call) for name, call in calls.items() if name != COMPILED]
    times = list(time_interleaved(calls, "cuda", arguments.rounds).values())
    rows = []
    for index, (name, call) in enumerate(calls.items()):
        ratio, peak = times[0].median / times[index].median, peak_bytes(call, "cuda") / 1e9
        figures = f"{ratio:.1f} {peak:.1f} {firsts[index]}"
        rows.append([name, str(times[index]), *figures.split()])
    header = [arguments.network, "ms", "Times as fast", "Peak GB", "Warm-up, s", "First loss"]
    print_table(hardware("cuda"), header, rows)


if __name__ == "__main__":
    main()
