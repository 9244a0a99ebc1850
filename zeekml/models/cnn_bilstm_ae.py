"""The CNN-BiLSTM-AE of the second paper, table 5."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from zeekml.models.bilstm import BiLstm
from zeekml.models.sequence import SequenceAutoencoder


@dataclass(frozen=True)
class CnnBiLstmConfig:
    features: int
    width: int = 16  # layers are 1, 2, 1, ½, 1, 2 and 1 times this; the paper's 128 is over 20 times slower
    dropout: float = 0.1
    kernel: int = 3
    convolutions: int = 2


class CnnBiLstmAe(SequenceAutoencoder):
    def __init__(self, config: CnnBiLstmConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.convolutions = nn.Sequential()
        for inputs in (config.features, *[width] * (config.convolutions - 1)):
            self.convolutions.extend([nn.Conv1d(inputs, width, config.kernel, padding=config.kernel // 2), nn.ReLU()])
        self.convolutions.append(nn.BatchNorm1d(width))
        self.encoder_1 = BiLstm(width, 2 * width)
        self.encoder_2 = BiLstm(4 * width, width)
        self.dropout = nn.Dropout(config.dropout)
        self.latent = nn.Linear(2 * width, width // 2)
        self.decoder_1 = BiLstm(width // 2, width)
        self.decoder_2 = BiLstm(2 * width, 2 * width)
        self.refine = nn.Conv1d(4 * width, width, config.kernel, padding=config.kernel // 2)
        self.output = nn.Linear(width, config.features)

    def encode(self, x: Tensor) -> Tensor:
        steps = self.convolutions(x.transpose(1, 2)).permute(2, 0, 1)  # [steps, windows, width]
        forwards, backwards = self.encoder_2.outputs(self.encoder_1.outputs(steps)).chunk(2, 2)
        return torch.tanh(self.latent(self.dropout(torch.cat([forwards[-1], backwards[0]], 1))))  # [windows, width / 2]

    def decode(self, repeated: Tensor) -> Tensor:
        steps = self.dropout(self.decoder_1.outputs(repeated))  # [steps, windows, 2 width]
        refined = torch.relu(self.refine(self.decoder_2.outputs(steps).permute(1, 2, 0)))  # [windows, width, steps]
        rebuilt: Tensor = self.output(refined.transpose(1, 2))
        return rebuilt
