"""Watching for scalar fallbacks and host transfers.

A detector reports each element that is touched and each read to a `Tally`, which finds the user's
line. A `Recorder` holds the detectors of one result. The functions here act on the current one.
"""

from gradmatrix.worker.watch.recorder import Recorder, allow_scalar, note, unwatched, watch

__all__ = ["Recorder", "allow_scalar", "note", "unwatched", "watch"]
