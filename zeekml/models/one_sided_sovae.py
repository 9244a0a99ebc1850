"""SOVAE as the sensor uses it: only being more than expected is an error."""

import torch
from torch import Tensor, nn

from zeekml.models.sovae import Sovae, SovaeConfig


class OneSidedSovae(Sovae):
    block = 128
    pairs: Tensor
    precision: Tensor

    def __init__(self, config: SovaeConfig) -> None:
        super().__init__(config)
        # The pairs of neurons that training used. A row that is large like one and new like another matches neither.
        self.register_buffer("pairs", torch.zeros(config.pairs, 2, dtype=torch.long))
        # How much an error in each feature counts: less, the more that feature stirred in training.
        self.register_buffer("precision", torch.ones(config.features_i + config.features_ii))
        for decoder in (self.decoder_1, self.decoder_2):
            nn.init.constant_(decoder.output.bias, -3)  # the inputs are mostly zero

    def labels(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x_i, x_ii = self.split(x)
        distances = self.som_i.beyond(x_i)[:, self.pairs[:, 0]] + self.som_ii.beyond(x_ii)[:, self.pairs[:, 1]]
        nearest = self.pairs[distances.min(1).indices]  # [rows, 2]
        return nearest[:, 0], nearest[:, 1]

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        rebuilt, mapped_i, mapped_ii = (error.relu() for error in self.residuals(x))
        # A value is expected if either the map or the decoders expect it.
        by_feature = torch.cat([torch.minimum(rebuilt, mapped_i), mapped_ii], 1) * self.precision
        return self.row_errors(rebuilt, mapped_i, mapped_ii), by_feature
