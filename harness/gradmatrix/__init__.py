"""Compatibility and regression CI for GPU array code."""
