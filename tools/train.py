"""The same as `mmseg-mamba train`."""

import sys

from mmseg_mamba.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
