"""Compiled loops that the networks are handed: Numba's for a CPU, which need no C++ compiler, and Triton's."""
