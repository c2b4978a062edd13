"""Modulated deformable sampling: the operator, and its kernels."""
