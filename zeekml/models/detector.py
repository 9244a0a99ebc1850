"""What every detector is: plain arrays in, errors out. None knows of Zeek, thresholds or files."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


class Errors(NamedTuple):
    by_row: NDArray[np.float32]  # [..., scores]
    by_feature: NDArray[np.float32]  # shaped as the input; positive where it is more than the model expects


class Detector(nn.Module):
    """`forward` returns the two parts of Errors for one block."""

    block: int
    config: Any  # a dataclass, from which the detector can be built again

    def loss(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    @torch.inference_mode()
    def errors(self, x: NDArray[np.float32]) -> Errors:
        """Blocks are padded to one size, since kernels that torch picks by size round differently."""
        device = next(self.parameters()).device
        by_row, by_feature = [], np.empty_like(x)
        for start in range(0, max(len(x), 1), self.block):
            part = torch.from_numpy(x[start : start + self.block])
            block = torch.zeros(self.block, *x.shape[1:], device=device)
            block[: len(part)] = part
            rows, features = (errors[: len(part)].cpu().numpy() for errors in self(block))
            by_row.append(rows)
            by_feature[start : start + self.block] = features
        return Errors(np.concatenate(by_row), by_feature)
