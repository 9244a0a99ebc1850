"""The base of the models in "Unsupervised Machine Learning Methods for Anomaly Detection in Network Packets"."""

from torch import Tensor

from zeekml.models.detector import Detector


class SequenceAutoencoder(Detector):
    """It takes [windows, steps, features]. Its score by row is each step's mean absolute error."""

    block = 64

    def encode(self, x: Tensor) -> Tensor:
        """Return [windows, latent]."""
        raise NotImplementedError

    def decode(self, repeated: Tensor) -> Tensor:
        """Take the latent vector once for each step, as [steps, windows, latent], and return the input's shape."""
        raise NotImplementedError

    def reconstruct(self, x: Tensor) -> Tensor:
        return self.decode(self.encode(x).repeat(x.shape[1], 1, 1))

    def loss(self, x: Tensor) -> Tensor:
        return (x - self.reconstruct(x)).abs().mean()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        # Clamping only when scoring bounds the output as a sigmoid would, without stalling MAE's gradients near 0.
        error = x - self.reconstruct(x).clamp(0, 1)
        return error.abs().mean(2, keepdim=True), error
