"""What a recurrent policy remembers of its episode."""

import torch
from torch import Tensor, nn

from rllib_trpe.objectives.pools import Mask

type State = tuple[Tensor, Tensor]
"""The LSTM's output and cell, each [episodes, size]."""


class Memory(nn.Module):
    """An LSTM. Its output goes in front of the features, so a policy can also ignore it."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.size, self.lstm = size, nn.LSTM(inputs, size, batch_first=True)
        self._tensors = list(self.lstm.parameters())

    def blank(self, episodes: int) -> State:
        zeros = self._tensors[0].new_zeros(episodes, self.size)
        return zeros, zeros

    def forward(self, features: Tensor, state: State) -> tuple[Tensor, State]:
        """Along sequences, [episodes, time, features]."""
        outputs, (output, cell) = self.lstm(features, (state[0][None], state[1][None]))
        return torch.cat([outputs, features], -1), (output[0], cell[0])

    def step(self, features: Tensor, state: State, acting: Mask | None) -> State:
        """One step, [episodes, features], in a third of that time. Only `acting` rows change."""
        output, cell = torch.lstm_cell(features, state, *self._tensors)
        if acting is None:
            return output, cell
        rows = torch.as_tensor(acting[:, None], device=features.device)
        return output.where(rows, state[0]), cell.where(rows, state[1])

    def replay(self, features: Tensor, lengths: Tensor) -> Tensor:
        """`forward` for whole episodes of `lengths`, which follow each other in `features`."""
        taken = torch.arange(int(lengths.max()), device=features.device) < lengths[:, None]
        blank = self.blank(len(lengths))
        if taken.all():
            return self.forward(features.view(*taken.shape, -1), blank)[0].flatten(0, 1)
        padded = features.new_zeros(*taken.shape, features.shape[-1])
        padded[taken] = features
        return self.forward(padded, blank)[0][taken]
