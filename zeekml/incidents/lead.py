"""What a hunt finds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.incidents.notice import Notice


class Lead(NamedTuple):
    notice: Notice
    relations: NDArray[np.uint64]  # the keys of those that its figures count
    all_relations: NDArray[np.uint64]  # and of those on the pair's other ports too

    @property
    def is_strong(self) -> bool:
        return bool(self.notice.evidence["score"] >= 1)
