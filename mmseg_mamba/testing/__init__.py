"""Scores and times trained models."""
