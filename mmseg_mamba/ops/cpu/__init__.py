"""SIMD vectors for Numba, and the fused CPU kernels that inference uses."""
