"""Turns georeferenced scenes and their labels into a dataset."""
