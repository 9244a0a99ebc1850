"""SOVAE, from "Self-Organizing Maps-Assisted Variational Autoencoder for Unsupervised Network Anomaly Detection"."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from zeekml.models.detector import Detector
from zeekml.models.som import Som


@dataclass(frozen=True)
class SovaeConfig:
    features_i: int  # an input row is X_I, then X_II
    features_ii: int
    side_i: int = 8  # 64 kinds of flow; a larger map starts to give rare attacks in training a neuron each
    side_ii: int = 4
    hidden: int = 48
    latent: int = 6
    beta: float = 0.01  # the reconstruction terms are sums over features scaled to [0, 1], so they are small
    rho: float = 0.0  # only rows with over this many times the mean error train the second decoder
    pairs: int = 0  # of neurons, which only OneSidedSovae has


class LabelledLinear(nn.Module):
    """A linear layer over [x, one-hot labels]. Multiplying by a one-hot vector is looking up a row, which is faster."""

    def __init__(self, features: int, config: SovaeConfig) -> None:
        super().__init__()
        self.linear = nn.Linear(features, config.hidden)
        self.label_i = nn.Embedding(config.side_i**2, config.hidden)
        self.label_ii = nn.Embedding(config.side_ii**2, config.hidden)
        for label in (self.label_i, self.label_ii):
            nn.init.normal_(label.weight, std=0.1)

    def forward(self, x: Tensor, labels: tuple[Tensor, Tensor]) -> Tensor:
        hidden = self.linear(x) + self.label_i(labels[0]) + self.label_ii(labels[1])
        return nn.functional.leaky_relu(hidden)  # [rows, hidden]


class Decoder(nn.Module):
    def __init__(self, config: SovaeConfig) -> None:
        super().__init__()
        self.hidden = LabelledLinear(config.latent + config.features_ii, config)
        self.output = nn.Linear(config.hidden, config.features_i)

    def forward(self, z: Tensor, x_ii: Tensor, labels: tuple[Tensor, Tensor]) -> Tensor:
        # Z* = [z, X_II, labels]. The sigmoid keeps the decoder from copying values beyond the range that it saw.
        return torch.sigmoid(self.output(self.hidden(torch.cat([z, x_ii], 1), labels)))  # [rows, features_i]


class Sovae(Detector):
    """Its scores by row are the reconstruction error and the quantization error."""

    block, scores = 512, 2

    def __init__(self, config: SovaeConfig) -> None:
        super().__init__()
        self.config = config
        self.som_i = Som(config.side_i, config.features_i)
        self.som_ii = Som(config.side_ii, config.features_ii)
        self.encoder = LabelledLinear(config.features_i + config.features_ii, config)
        self.posterior = nn.Linear(config.hidden, 2 * config.latent)
        self.decoder_1 = Decoder(config)
        self.decoder_2 = Decoder(config)

    def split(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x[:, : self.config.features_i], x[:, self.config.features_i :]

    def labels(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x_i, x_ii = self.split(x)
        return self.som_i(x_i), self.som_ii(x_ii)

    def loss(self, x: Tensor, seen: Tensor | None = None) -> Tensor:
        """Equation 5: E1, plus E2 weighted by E1, plus beta times the KL divergence."""
        seen = x if seen is None else seen
        x_i, x_ii, labels = self.split(x)[0], self.split(seen)[1], self.labels(seen)
        mean, log_variance = self.posterior(self.encoder(seen, labels)).chunk(2, 1)  # [rows, latent] each
        z = mean + torch.exp(log_variance / 2) * torch.randn_like(mean)
        error_1 = (x_i - self.decoder_1(z, x_ii, labels)).square().sum(1)  # [rows]
        error_2 = (x_i - self.decoder_2(z, x_ii, labels)).square().sum(1)
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
        weights = _weights(error_1.detach(), self.config.rho)
        total: Tensor = error_1 + weights * error_2 + self.config.beta * divergence
        return total.mean()

    def residuals(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return what the decoders leave of X_I, and what the maps leave of X_I and of X_II."""
        (x_i, x_ii), labels = self.split(x), self.labels(x)
        z = self.posterior(self.encoder(x, labels))[:, : self.config.latent]  # the mean, so scores are repeatable
        rebuilt = x_i - (self.decoder_1(z, x_ii, labels) + self.decoder_2(z, x_ii, labels)) / 2
        mapped_i = x_i - self.som_i.weights.index_select(0, labels[0])
        mapped_ii = x_ii - self.som_ii.weights.index_select(0, labels[1])
        return rebuilt, mapped_i, mapped_ii

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        rebuilt, mapped_i, mapped_ii = self.residuals(x)
        # The decoders are handed X_II, so its own map alone can judge it.
        by_feature = torch.cat([(rebuilt + mapped_i) / 2, mapped_ii], 1)  # [rows, features]
        return self.row_errors(rebuilt, mapped_i, mapped_ii), by_feature

    @staticmethod
    def row_errors(rebuilt: Tensor, mapped_i: Tensor, mapped_ii: Tensor) -> Tensor:
        return torch.stack([rebuilt.square().mean(1), mapped_i.square().sum(1) + mapped_ii.square().sum(1)], 1)


def _weights(error: Tensor, rho: float) -> Tensor:
    """Algorithm 2's Get_weight: errors scaled to [0, 1], with the highest few trimmed so that they do not set it."""
    lowest, highest = error.min(), error.quantile(0.98)
    return ((error - lowest) / (highest - lowest + 1e-12)).clamp(max=1) * (error > rho * error.mean())
