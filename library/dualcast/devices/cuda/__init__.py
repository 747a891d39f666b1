"""Renders the IR as CUDA C++, compiles it with NVRTC and runs it through CuPy."""
