"""Anomaly detection for the Zeek network monitor."""

from zeekml.errors import ZeekmlError
from zeekml.homes import provide_numba_cache

# The commands must start without torch.
lazy from zeekml.api import Model, Scored, hunt, load, read_logs, train

__all__ = ["Model", "Scored", "ZeekmlError", "hunt", "load", "read_logs", "train"]

provide_numba_cache()
