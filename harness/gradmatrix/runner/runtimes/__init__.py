"""Builds runtimes with tox, reuses them, and holds them to their pins."""

from gradmatrix.runner.runtimes.recipe import BuildError, Sources, package_sources, read_recipe
from gradmatrix.runner.runtimes.store import Runtime, build_runtime, remove_runtime
from gradmatrix.runner.runtimes.tools import uv_variables

__all__ = [
    "BuildError",
    "Runtime",
    "Sources",
    "build_runtime",
    "package_sources",
    "read_recipe",
    "remove_runtime",
    "uv_variables",
]
