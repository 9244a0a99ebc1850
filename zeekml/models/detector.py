"""What every detector is: plain arrays in, errors out. None knows of Zeek, thresholds or files."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from zeekml.models.device import mixed_precision


class Errors(NamedTuple):
    by_row: NDArray[np.float32]  # [..., scores]
    by_feature: NDArray[np.float32]  # shaped as the input; positive where it is more than the model expects


class Detector(nn.Module):
    """`forward` returns the two parts of Errors for one block."""

    block: int  # inputs at a time
    gpu_factor = 32
    scores = 1  # for each row
    config: Any  # a dataclass, from which the detector can be built again

    def loss(self, x: Tensor, seen: Tensor | None = None) -> Tensor:
        """With `seen`, it is shown that, and must still rebuild `x`."""
        raise NotImplementedError

    @torch.inference_mode()
    def errors(self, x: NDArray[np.float32]) -> Errors:
        """Blocks are padded to one size, since kernels that torch picks by size round differently."""
        device = next(self.parameters()).device
        on_gpu = device.type == "cuda"
        size = self.block * (self.gpu_factor if on_gpu else 1)
        by_row, by_feature = np.empty((*x.shape[:-1], self.scores), np.float32), np.empty_like(x)
        for start in range(0, len(x), size):
            part = torch.from_numpy(x[start : start + size])
            block = torch.zeros(size, *x.shape[1:], pin_memory=on_gpu)
            block[: len(part)] = part
            with mixed_precision(device):
                found = self(block.to(device, non_blocking=True))
            for out, errors in zip((by_row, by_feature), found, strict=True):
                out[start : start + size] = errors[: len(part)].float().cpu().numpy()
        return Errors(by_row, by_feature)
