"""Records that are kept compressed, to be read again without parsing."""

from collections.abc import Iterator
from compression.zstd import ZstdFile
from typing import IO, Any

import numpy as np

from zeekml.logs.order import Records

BATCH = 32_768
_LEVEL = -3  # a flow takes about 50 bytes


class Packed:
    """`add` all, then `finish`, and then read them any number of times. On a BytesIO it can be pickled."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count, self._dtype = file, 0, np.dtype[Any](np.void)
        self._writer: ZstdFile | None = ZstdFile(file, "w", level=_LEVEL)

    def __len__(self) -> int:
        return self._count

    def add(self, records: Records) -> None:
        assert self._writer
        self._writer.write(np.ascontiguousarray(records).view(np.uint8))
        self._count, self._dtype = self._count + len(records), records.dtype

    def finish(self) -> Packed:
        if self._writer:
            self._writer.close()
            self._file.flush()
        self._writer = None
        return self

    def __iter__(self) -> Iterator[Records]:
        """Batches are cut in the same places however the records came, so that a log's form cannot change a model."""
        self._file.seek(0)
        with ZstdFile(self._file) as reader:
            for start in range(0, self._count, BATCH):
                raw = np.empty(min(BATCH, self._count - start) * self._dtype.itemsize, np.uint8)
                for piece in range(0, len(raw), 2**18):  # it copies each piece, which is quick while that is cached
                    reader.readinto(raw[piece : piece + 2**18])
                yield raw.view(self._dtype)
