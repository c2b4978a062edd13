"""Mamba-2's scan."""
