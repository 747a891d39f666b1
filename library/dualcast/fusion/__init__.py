"""Turns a graph of array operations into as few kernels as it can."""
