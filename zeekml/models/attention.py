"""Which flows and windows a detector needs to see."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zeekml.features.tables import Table

_ORDINARY, _PASSED_OVER = -1, 0


@njit(cache=True, nogil=True)
def weigh_units(keys: Table, size: int, least_excess: float) -> NDArray[np.int32]:
    """Return, for each flow in units of `size`, how many flows it stands for if it is to be judged.

    Otherwise it is _ORDINARY, when nothing in its unit could be notable, or _PASSED_OVER in a flood's sample.
    """
    weights = np.full(len(keys), _ORDINARY, np.int32)
    for first in range(0, len(keys), size):
        stride = 0
        for row in range(first, first + size):
            if keys[row]["may_be_odd"] or keys[row]["excess"] >= least_excess:
                stride = min(stride or keys[row]["stride"], keys[row]["stride"])
        if stride:
            weights[first : first + size] = _PASSED_OVER if keys[first + size - 1]["lot"] % stride else stride
    return weights
