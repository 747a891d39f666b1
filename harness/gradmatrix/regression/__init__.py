"""From a red cell to its cause: baselines, history, bisection and bounds."""

from gradmatrix.regression.baseline import load_baseline
from gradmatrix.regression.downstream import with_downstream
from gradmatrix.regression.flakiness import retry
from gradmatrix.regression.verdict import check_stored, conclude, review

__all__ = ["check_stored", "conclude", "load_baseline", "retry", "review", "with_downstream"]
