"""The self-organizing map of the SOVAE paper, section 3.3."""

import torch
from torch import Tensor, nn


class Som(nn.Module):
    weights: Tensor

    def __init__(self, side: int, features: int) -> None:
        super().__init__()
        self.side = side
        self.register_buffer("weights", torch.zeros(side * side, features))  # [neurons, features]

    def forward(self, x: Tensor) -> Tensor:
        """Return each row's best matching unit. This stays fp32: less precision changes many winners."""
        with torch.autocast(x.device.type, enabled=False):
            distances = torch.addmm(self.weights.square().sum(1), x, self.weights.T, alpha=-2)  # less the constant |x|²
        return distances.min(1).indices  # [rows]

    def beyond(self, x: Tensor) -> Tensor:
        """Return each row's squared distance to each neuron, counting only where the row is the larger."""
        return (x[:, None] - self.weights).relu_().square_().sum(2)  # [rows, neurons]
