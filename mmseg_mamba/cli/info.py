"""List the shipped configs and usable back ends, or give one network's size."""

import argparse

from .. import api
from ..utils.console import say
from .options import add_config_options, keywords
from .printing import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", help="a config file or a shipped name")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    facts = api.info(**keywords(arguments))
    if arguments.json:
        print_json(facts)
    elif arguments.config:
        height, width = facts["size"]
        say(
            f"{facts['params'] / 1e6:.2f} M parameters, {facts['macs'] / 1e9:.2f} GMACs at "
            f"{height}x{width} with {facts['bands']} band(s), the scan included"
        )
    else:
        say(f"mmseg-mamba {facts['version']}, torch {facts['torch']}, on {facts['device']}")
        say("\nScan back ends")
        for name, backend in facts["backends"].items():
            state = backend["problem"] or ("in use" if name == facts["backend"] else "usable")
            say(f"  {name:10} {state}")
        say("\n  ".join(["\nConfigs", *facts["configs"]]))
    return 0
