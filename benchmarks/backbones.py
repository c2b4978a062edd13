"""VMamba's time for one image, and what `with_cp` saves in a step of HybridSeg. Linux only."""

import argparse
import multiprocessing
import os
from functools import partial

import torch
from measure import hardware, peak_bytes, print_table, time_interleaved, time_once

from mmseg_mamba.config.load import load_config
from mmseg_mamba.model_file import build_network
from mmseg_mamba.models import VMamba
from mmseg_mamba.utils.process import quieten_libraries

HYBRIDSEG = "hybridseg/hybridseg_1xb16-800e_railsem19-256x256"


@torch.no_grad()
def vmamba_row(arch: str, device: str) -> list[str]:
    backbone = VMamba(arch).eval().to(device)
    images = (torch.randn(1, 3, side, side, device=device) for side in (224, 512))
    calls = {index: partial(backbone, image) for index, image in enumerate(images)}
    return [arch, *map(str, time_interleaved(calls, device, 5).values())]


def step_row(with_cp: bool, device: str) -> list[str]:
    quieten_libraries()
    config = load_config(HYBRIDSEG, {"model.backbone.with_cp": with_cp})
    network = build_network(config.model, HYBRIDSEG).train().to(device)

    def step(side: int = 256) -> None:
        network(torch.randn(1, 3, side, side, device=device)).mean().backward()

    step(32)  # loads the kernels, and makes room for the gradients
    return [str(with_cp), f"{peak_bytes(step, device) / 1e6:.0f}", f"{time_once(step, device):.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    rows = (vmamba_row(arch, device) for arch in ("tiny", "small", "base"))
    print_table(hardware(device), ["VMamba", "224x224, ms", "512x512, ms"], rows)
    os.environ["MALLOC_MMAP_THRESHOLD_"] = "16384"  # so that freed memory is returned at once
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = (pool.apply(step_row, (with_cp, device)) for with_cp in (False, True))
        print_table("HybridSeg, batch 1", ["`with_cp`", "Peak MB", "Seconds"], rows)


if __name__ == "__main__":
    main()
