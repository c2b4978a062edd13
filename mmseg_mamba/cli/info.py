"""List the shipped configs and usable back ends, or give one network's size."""

import argparse
import copy
import json
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device

from ..console import say
from ..engine.configs import load_config, shipped_configs
from ..inference.complexity import count_macs, count_parameters
from ..model_file import build_network
from ..ops import backend_problems, choose_backend
from ..version import __version__
from .common import add_config_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", help="a config file or a shipped name")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.config:
        facts, lines = _network_size(load_config(arguments.config, arguments.cfg_options))
    else:
        facts, lines = _installation()
    say(json.dumps(facts, indent=1) if arguments.json else "\n".join(lines))
    return 0


def _network_size(config: Config) -> tuple[dict[str, Any], list[str]]:
    settings = copy.deepcopy(config.model)
    height, width = (settings.get("data_preprocessor") or {}).get("size") or (512, 512)
    bands = settings.backbone.get("in_channels", 3)
    network = build_network(settings, config.filename)
    params, macs = count_parameters(network), count_macs(network, bands, height, width)
    facts = {"params": params, "macs": macs, "size": [height, width], "bands": bands}
    line = f"{params / 1e6:.2f} M parameters, {macs / 1e9:.2f} GMACs at {height}x{width}"
    return facts, [f"{line} with {bands} band(s), the scan included"]


def _installation() -> tuple[dict[str, Any], list[str]]:
    device = get_device()
    problems, chosen = backend_problems(device), choose_backend(device)
    facts = {
        "version": __version__,
        "torch": str(torch.__version__),
        "device": device,
        "backend": chosen,
        "backends": {name: {"usable": not why, "problem": why} for name, why in problems.items()},
        "configs": list(shipped_configs()),
    }
    states = {
        name: why or ("in use" if name == chosen else "usable") for name, why in problems.items()
    }
    return facts, [
        f"mmseg-mamba {__version__}, torch {torch.__version__}, on {device}",
        "\nScan back ends",
        *(f"  {name:10} {state}" for name, state in states.items()),
        "\nConfigs",
        *(f"  {name}" for name in facts["configs"]),
    ]
