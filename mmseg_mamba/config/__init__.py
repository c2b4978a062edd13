"""Loads a config, completes it from the data, and saves it in the work dir."""
