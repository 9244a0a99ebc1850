"""torch's bidirectional LSTM, which on a CPU scores in compiled code if it is as small as the sensor's.

torch works on a window's units side by side, and the sensor has too few to keep a processor busy. Here it is the
windows that lie side by side, which is three times as fast.
"""

import numpy as np
import torch
from numpy.polynomial import Polynomial
from numpy.typing import NDArray
from torch import Tensor, nn

from zeekml.compiled import fused, loop

Values = NDArray[np.float32]

_SMALL = 32  # hidden units
_FLAT, _HALF = np.float32(7.5), np.float32(0.5)  # beyond the first, tanh is within 1e-6 of 1


class BiLstm(nn.LSTM):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__(inputs, hidden, bidirectional=True)

    def outputs(self, x: Tensor) -> Tensor:
        """Take [steps, windows, inputs], and return [steps, windows, 2 hidden]."""
        steps, windows, _ = x.shape
        if torch.is_grad_enabled() or not x.is_cpu or self.hidden_size > _SMALL:
            found: Tensor = self(x)[0]
            return found
        inputs, out = x.float().mT.contiguous().numpy(), np.empty((steps, 2, self.hidden_size, windows), np.float32)
        for direction, (of_inputs, of_hidden, bias_1, bias_2) in enumerate(self.all_weights):
            weights, biases = torch.column_stack([of_inputs, of_hidden]), bias_1 + bias_2
            _run(inputs, nn.functional.pad(weights, (0, -weights.shape[1] % 4)).numpy(), biases.numpy(), direction, out)
        return torch.from_numpy(out).flatten(1, 2).mT


@loop
def _run(x: Values, weights: Values, biases: Values, direction: int, out: Values) -> None:
    """`weights` has rows for the input, forget, cell and output gates, and columns for x and the last output."""
    (steps, inputs, windows), size = x.shape, len(weights) // 4
    known, gates = np.zeros((weights.shape[1], windows), np.float32), np.empty((4 * size, windows), np.float32)
    cells, by_gate = np.zeros(size * windows, np.float32), gates.reshape(4, -1)
    for turn in range(steps):
        step = steps - 1 - turn if direction else turn
        _copy(x[step], known)
        _multiply(weights, known, biases, gates)
        hidden = out[step, direction].reshape(-1)
        for at in range(len(cells)):
            cells[at] = _sigmoid(by_gate[1, at]) * cells[at] + _sigmoid(by_gate[0, at]) * _tanh(by_gate[2, at])
        for at in range(len(cells)):
            hidden[at] = _sigmoid(by_gate[3, at]) * _tanh(cells[at])
        _copy(out[step, direction], known[inputs:])


@fused
def _multiply(weights: Values, known: Values, biases: Values, out: Values) -> None:
    """BLAS would round a window's sums differently by its place among the others. Four columns are taken at once."""
    for row in range(len(weights)):
        own, sums = weights[row], out[row]
        sums[:] = biases[row]
        for at in range(0, len(known), 4):
            (a, b, c, d), four = (own[at], own[at + 1], own[at + 2], own[at + 3]), known[at:]
            for window in range(len(sums)):
                half = sums[window] + a * four[0, window] + b * four[1, window]
                sums[window] = half + c * four[2, window] + d * four[3, window]


@fused
def _copy(values: Values, out: Values) -> None:
    """An assignment to a slice is several times slower."""
    for row in range(len(values)):
        for window in range(values.shape[1]):
            out[row, window] = values[row, window]


def _tanh_ratio(terms: int) -> Values:
    """Return tanh(x) / x as two polynomials in x², from so many terms of Lambert's continued fraction."""
    above, below = Polynomial([1]), Polynomial([2 * terms + 1])
    for odd in range(2 * terms - 1, 0, -2):
        above, below = below, odd * below + Polynomial([0, 1]) * above
    return np.array([above.coef[::-1], below.coef[::-1]] / below.coef[0], np.float32)


_ABOVE, _BELOW = _tanh_ratio(12)


@fused
def _tanh(value: np.float32) -> np.float32:
    """The library's takes one value at a time."""
    x, above, below = min(max(value, -_FLAT), _FLAT), np.float32(0), np.float32(0)
    for power in range(len(_ABOVE)):
        above, below = above * (x * x) + _ABOVE[power], below * (x * x) + _BELOW[power]
    return x * above / below


@fused
def _sigmoid(value: np.float32) -> np.float32:
    return _HALF + _HALF * _tanh(_HALF * value)
