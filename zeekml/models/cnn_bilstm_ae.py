"""The CNN-BiLSTM-AE of "Unsupervised Machine Learning Methods for Anomaly Detection in Network Packets", table 5."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from zeekml.models.detector import Detector


@dataclass(frozen=True)
class CnnBiLstmConfig:
    features: int
    width: int = 16  # layers are 1, 2, 1, ½, 1, 2 and 1 times this; the paper's 128 is over 20 times slower
    dropout: float = 0.1


class CnnBiLstmAe(Detector):
    """It takes [windows, steps, features]. Its score by row is each step's mean absolute error."""

    block = 256

    def __init__(self, config: CnnBiLstmConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.convolutions = nn.Sequential(
            nn.Conv1d(config.features, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv1d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.BatchNorm1d(width),
        )
        self.encoder_1 = _bilstm(width, 2 * width)
        self.encoder_2 = _bilstm(4 * width, width)
        self.dropout = nn.Dropout(config.dropout)
        self.latent = nn.Linear(2 * width, width // 2)
        self.decoder_1 = _bilstm(width // 2, width)
        self.decoder_2 = _bilstm(2 * width, 2 * width)
        self.refine = nn.Conv1d(4 * width, width, 3, padding=1)
        self.output = nn.Linear(width, config.features)

    def reconstruct(self, x: Tensor) -> Tensor:
        steps = self.convolutions(x.transpose(1, 2)).permute(2, 0, 1)  # [steps, windows, width]
        _, (final, _) = self.encoder_2(self.encoder_1(steps)[0])  # [2, windows, width]
        latent = torch.tanh(self.latent(self.dropout(torch.cat([final[0], final[1]], 1))))  # [windows, width / 2]
        steps = self.dropout(self.decoder_1(latent.repeat(x.shape[1], 1, 1))[0])  # [steps, windows, 2 width]
        refined = torch.relu(self.refine(self.decoder_2(steps)[0].permute(1, 2, 0)))  # [windows, width, steps]
        # Clamping only when scoring bounds the output as a sigmoid would, without stalling MAE's gradients near 0.
        rebuilt: Tensor = self.output(refined.transpose(1, 2))
        return rebuilt if self.training else rebuilt.clamp(0, 1)  # [windows, steps, features]

    def loss(self, x: Tensor) -> Tensor:
        return (x - self.reconstruct(x)).abs().mean()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        error = x - self.reconstruct(x)
        return error.abs().mean(2, keepdim=True), error


def _bilstm(inputs: int, hidden: int) -> nn.LSTM:
    return nn.LSTM(inputs, hidden, bidirectional=True)
