"""Names for the NumPy arrays used here."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

Rows = Ints
"""Row numbers. What a function returns for some rows is in the same order."""

PLENTY = 2**40
"""More room than any demand can use, and small enough to be summed over all nodes."""


def as_rows(numbers: list[int] | range) -> Rows:
    return np.array(numbers, dtype=np.int64)
