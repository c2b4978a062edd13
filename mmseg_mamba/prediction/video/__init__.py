"""Runs a model on a video or a live camera."""
