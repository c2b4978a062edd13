"""The same as `mmseg-mamba test`."""

import sys

from mmseg_mamba.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
