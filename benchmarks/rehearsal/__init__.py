"""A GPU's way through the real engine, on the CPU. Only the kernels and the capture of graphs are stood in for."""
