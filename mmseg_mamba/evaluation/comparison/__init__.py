"""Several tested runs, side by side."""
