"""Layers, losses and optimisers."""
