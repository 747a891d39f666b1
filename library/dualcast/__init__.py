"""GPU arrays, kernels and automatic differentiation on CuPy."""
