"""Anomaly detection for the Zeek network monitor."""

import importlib
from typing import TYPE_CHECKING, Any

from zeekml.errors import ZeekmlError

if TYPE_CHECKING:
    from zeekml.api import Model, Scored, hunt, load, read_logs, train

__all__ = ["Model", "Scored", "ZeekmlError", "hunt", "load", "read_logs", "train"]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, since the commands must start without torch."""
    if name not in __all__:
        raise AttributeError(f"module 'zeekml' has no attribute {name!r}")
    return getattr(importlib.import_module("zeekml.api"), name)
