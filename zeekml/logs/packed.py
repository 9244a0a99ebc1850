"""Records that are kept compressed, to be read again without parsing."""

from collections.abc import Iterator
from compression.zstd import ZstdFile, compress
from typing import IO, Any

import numpy as np

from zeekml.logs.order import Records

BATCH = 32_768
_FRAME = 4096  # records that are compressed in one call, which is quicker than a stream
_LEVEL = -3  # a flow takes about 65 bytes


class Packed:
    """`add` all, and then read them any number of times. On a BytesIO it can be pickled."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count, self._dtype = file, 0, np.dtype[Any](np.void)

    def __len__(self) -> int:
        return self._count

    def add(self, records: Records) -> None:
        for start in range(0, len(records), _FRAME):
            self._file.write(compress(np.ascontiguousarray(records[start : start + _FRAME]).view(np.uint8), _LEVEL))
        self._file.flush()  # so that a full disk shows now
        self._count, self._dtype = self._count + len(records), records.dtype

    def __iter__(self) -> Iterator[Records]:
        """Batches are cut in the same places however the records came, so that a log's form cannot change a model."""
        self._file.seek(0)
        with ZstdFile(self._file) as reader:
            for start in range(0, self._count, BATCH):
                raw = np.empty(min(BATCH, self._count - start) * self._dtype.itemsize, np.uint8)
                for piece in range(0, len(raw), 2**18):  # it copies each piece, which is quick while that is cached
                    reader.readinto(raw[piece : piece + 2**18])
                yield raw.view(self._dtype)
