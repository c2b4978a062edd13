"""Reads and writes images, masks and result files."""
