"""Reverse mode, forward mode and jit, each an interpreter of primitives."""
