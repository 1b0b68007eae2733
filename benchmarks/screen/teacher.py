"""The original model's reading of a row, as it reads the tokens' old pieces."""

from itertools import accumulate

import torch
from torch import Tensor

from tokmend.model.initialize import Grown
from tokmend.model.objective import Example


class Teacher:
    """The grown network stands for the original while its adapters are lifted."""

    def __init__(self, grown: Grown) -> None:
        self._network, self._new_ids = grown.material.network, grown.growth.ids
        self.pieces = dict(zip(self._new_ids.tolist(), grown.growth.pieces(), strict=True))

    @torch.no_grad()
    def read(self, row: Example) -> tuple[Tensor, Tensor]:
        """For each label, the final state before it, and the log chance of all its pieces."""
        spelled = [self.pieces.get(token, [token]) for token in row.labels]
        old = torch.tensor([row.ids[0], *(piece for each in spelled for piece in each)])
        states = self._network.states({"input_ids": old[None, :-1]})[0]
        logits = self._network.embedding.weight @ states.T  # The source's head was tied.
        chances = logits.index_fill_(0, self._new_ids, -torch.inf).log_softmax(0)
        sums = torch.nn.functional.pad(chances[old[1:], range(len(states))].cumsum(0), (1, 0))
        starts = torch.tensor([0, *accumulate(map(len, spelled))])
        return states[starts[:-1]], sums[starts].diff()
