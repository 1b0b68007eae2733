"""New tokens as runs of old ones, which is how the teacher reads the student's text."""

from collections.abc import Sequence
from itertools import accumulate, chain

import torch
from torch import Tensor

from tokmend.model.checkpoint.grow import Growth


class OldPieces:
    """With the pieces `{9: [1, 2]}`, the row `[5, 9, 7]` is spelled `[5, 1, 2, 7]`, and its tokens
    end at `[0, 2, 3]`."""

    def __init__(self, growth: Growth) -> None:
        tokens = zip(growth.tokens, growth.pieces(), strict=True)
        self.of = {token.id: pieces or [0] for token, pieces in tokens}

    def spell(self, ids: Sequence[int]) -> list[int]:
        return [*chain.from_iterable(self.of.get(each, (each,)) for each in ids)]

    def ends(self, ids: Sequence[int]) -> list[int]:
        return [end - 1 for end in accumulate(len(self.of.get(each, (each,))) for each in ids)]

    def nth(self, index: int) -> Tensor:
        """Give that piece of each new token, or its last where it has fewer."""
        pieces = [each[min(index, len(each) - 1)] for each in self.of.values()]
        return torch.tensor(pieces, dtype=torch.long)
