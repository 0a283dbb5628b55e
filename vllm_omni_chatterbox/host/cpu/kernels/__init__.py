"""Loops for the CPU. Numba, which vLLM brings, compiles them for the processor at hand without a C++ compiler."""
