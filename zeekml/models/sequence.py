"""The base of the models in "Unsupervised Machine Learning Methods for Anomaly Detection in Network Packets"."""

import torch
from torch import Tensor

from zeekml.models.detector import Detector

_HIGH_SIDE = 0.8  # the weight of falling short, so that it learns the high end of what is ordinary


class SequenceAutoencoder(Detector):
    """It takes [windows, steps, features]. Its score by row is each step's mean absolute error."""

    block = 256

    def encode(self, x: Tensor) -> Tensor:
        """Return [windows, latent]."""
        raise NotImplementedError

    def decode(self, repeated: Tensor) -> Tensor:
        """Take the latent vector once for each step, as [steps, windows, latent], and return the input's shape."""
        raise NotImplementedError

    def reconstruct(self, x: Tensor) -> Tensor:
        return self.decode(self.encode(x).repeat(x.shape[1], 1, 1))

    def loss(self, x: Tensor, seen: Tensor | None = None) -> Tensor:
        if seen is None:
            return (x - self.reconstruct(x)).abs().mean()
        # The paper's absolute error learns the median, which for counts that are mostly zero is zero.
        error = x - self.reconstruct(seen)
        return (error.square() * torch.where(error > 0, _HIGH_SIDE, 1 - _HIGH_SIDE)).mean()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        # Clamping only when scoring bounds the output as a sigmoid would, without stalling MAE's gradients near 0.
        error = x - self.reconstruct(x).clamp(0, 1)
        return error.abs().mean(2, keepdim=True), error
