"""Reads every file of a dataset, to report its problems and learn its statistics."""
