"""What numba kernels are made with."""
