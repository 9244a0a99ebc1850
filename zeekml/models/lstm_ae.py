"""The LSTM-AE of the second paper, table 3. With noise, it is the Denoising LSTM-AE of table 4."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from zeekml.models.sequence import SequenceAutoencoder


@dataclass(frozen=True)
class LstmConfig:
    features: int
    width: int = 16  # layers are 2, 1, 1 and 2 times this; the paper's is 128
    dropout: float = 0.1
    noise: float = 0.0
    sigmoid: bool = False  # on the output, as in the paper


class LstmAe(SequenceAutoencoder):
    def __init__(self, config: LstmConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.dense = nn.Linear(config.features, 2 * width)
        self.encoder = nn.LSTM(2 * width, width)
        self.latent = nn.Sequential(nn.BatchNorm1d(width), nn.Dropout(config.dropout))
        self.decoder_1 = nn.LSTM(width, width)
        self.decoder_2 = nn.LSTM(width, 2 * width)
        self.output = nn.Sequential(nn.Linear(2 * width, config.features), *[nn.Sigmoid()] * config.sigmoid)

    def encode(self, x: Tensor) -> Tensor:
        steps = torch.relu(self.dense(x.transpose(0, 1)))  # [steps, windows, 2 width]
        if self.training and self.config.noise:
            steps = steps + self.config.noise * torch.randn_like(steps)
        latent: Tensor = self.latent(self.encoder(steps)[0][-1])  # [windows, width]
        return latent

    def decode(self, repeated: Tensor) -> Tensor:
        rebuilt: Tensor = self.output(self.decoder_2(self.decoder_1(repeated)[0])[0].transpose(0, 1))
        return rebuilt
