"""Each flow's scores, as CSV."""

from collections.abc import Mapping
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.logs.flows import Flows


class ScoresCsv:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._started = file, False

    def write(self, flows: Flows, scores: Mapping[str, NDArray[np.float32]]) -> None:
        uids = pl.Series(flows["uid"].tolist(), dtype=pl.Binary).cast(pl.String)
        # A spreadsheet would run a cell that starts like a formula.
        table = pl.DataFrame({"ts": flows["ts"], "uid": uids.str.replace(r"^[=+\-@\t\r]", "'$0"), **scores})
        self._file.write(table.fill_nan(None).write_csv(include_header=not self._started, float_precision=6).encode())
        self._started = True
