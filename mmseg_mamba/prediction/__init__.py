"""Runs a model on many files, and writes the results as files."""
