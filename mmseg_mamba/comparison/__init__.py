"""Compares tested runs on one page."""
