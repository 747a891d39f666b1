"""Scalar programs: the typed IR, its front end, the table of primitives and dual numbers."""

from dualcast.scalar import table as table  # fills the rows in, whichever module is asked for
