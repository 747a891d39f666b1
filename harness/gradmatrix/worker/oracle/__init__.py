"""The judge of values and derivatives. docs/findings.md says how it decides.

`verdict` orders the checks. `derivatives` holds a double-precision derivative against differences,
and `rounding` holds the cell's own result against the double one.
"""

from gradmatrix.worker.oracle.native import check_gradient
from gradmatrix.worker.oracle.verdict import Verdict, judge

__all__ = ["Verdict", "check_gradient", "judge"]
