"""Finds the package, the release and the commit at which a case's outcome changes."""

from gradmatrix.regression.bisection.inquiry import bisect

__all__ = ["bisect"]
