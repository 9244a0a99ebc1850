"""Bringing stored files of earlier format versions up to the present one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]


def upgrade_model(manifest: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    if manifest["format_version"] == 1:  # it had two fixed members
        manifest = manifest | {"members": {"sovae": manifest["sovae"], "cnn_bilstm_ae": manifest["sequence"]}}
        tensors = _name_sequence_model(tensors)
    return manifest, tensors


def upgrade_state(version: int, tensors: Tensors) -> Tensors:
    if version == 1:  # episodes had room for two detectors, not four
        tensors = {
            name: np.pad(values, [(0, 0), (0, 0), (0, 2)]) if name.endswith("episodes.peaks") else values
            for name, values in _name_sequence_model(tensors).items()
        }
    return tensors


def _name_sequence_model(tensors: Tensors) -> Tensors:
    return {name.replace("sequence", "cnn_bilstm_ae", 1): values for name, values in tensors.items()}
