"""For frameworks that do not promise a stable sort. Without ties, every sort is stable."""

import numpy as np

from conformance.adapters.support import needs
from conformance.dtypes import Array


def needs_no_ties(x: Array, axis: int) -> None:
    ordered = np.moveaxis(np.sort(x, axis), axis, 0)
    needs(not (ordered[1:] == ordered[:-1]).any(), "stable sort, and this input has ties")
