"""Watching for scalar fallbacks and host transfers."""

from contextlib import nullcontext

watch = unwatched = allow_scalar = nullcontext
