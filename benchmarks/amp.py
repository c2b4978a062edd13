"""A training step of each quick network on a CPU, with and without `--amp`."""

from collections.abc import Callable

from measure import hardware, print_table, rounds_argument, time_interleaved
from mmengine.optim import build_optim_wrapper

from mmseg_mamba.config.load import load_config
from mmseg_mamba.testing.benchmark import training_step, untrained_trainable
from mmseg_mamba.training.amp import use_mixed_precision
from mmseg_mamba.utils.process import quieten_libraries, reuse_freed_memory

NETWORKS = ("hymambanet", "mobilenetv2", "ldmnet", "hybridseg")


def step(name: str, amp: bool) -> Callable[[], float]:
    config = load_config(f"quick/{name}")
    if amp:
        use_mixed_precision(config)
    model = untrained_trainable(config, "cpu")
    optimiser = build_optim_wrapper(model, config.optim_wrapper)
    return training_step(config, model, optimiser, config.train_dataloader.batch_size, (256, 256))


def row(name: str, rounds: int) -> list[str]:
    calls = {amp: step(name, amp) for amp in (False, True)}
    plain, mixed = time_interleaved(calls, "cpu", rounds).values()
    return [f"`{name}`", str(plain), str(mixed), f"{plain.median / mixed.median:.1f}"]


def main() -> None:
    rounds = rounds_argument(__doc__, 9)
    quieten_libraries()
    reuse_freed_memory()  # as `train` does
    header = ["Network", "float32 ms", "`--amp` ms", "Times as fast"]
    print_table(hardware("cpu"), header, (row(name, rounds) for name in NETWORKS))


if __name__ == "__main__":
    main()
