"""New tokens as runs of old ones, which is how the teacher reads the student's text."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain

import torch
from torch import Tensor

from tokmend.model.checkpoint.grow import Growth


def merged(pieces: Sequence[int], token_of: Mapping[tuple[int, ...], int]) -> list[int]:
    """Join neighbours into new tokens, the earliest token first, as BPE does."""
    runs: list[tuple[int, ...]] = [(piece,) for piece in pieces]
    while joins := [
        (token_of[joined], at)
        for at in range(len(runs) - 1)
        if (joined := runs[at] + runs[at + 1]) in token_of
    ]:
        at = min(joins)[1]
        runs[at : at + 2] = [runs[at] + runs[at + 1]]
    return [token_of.get(run, run[0]) for run in runs]


class OldPieces:
    """With the pieces `{9: [1, 2]}`, the row `[5, 9, 7]` is spelled `[5, 1, 2, 7]`, and its tokens
    end at `[0, 2, 3]`."""

    def __init__(self, growth: Growth) -> None:
        tokens = zip(growth.tokens, growth.pieces(), strict=True)
        self.of = {token.id: pieces or [0] for token, pieces in tokens}

    @cached_property
    def splits(self) -> dict[int, list[list[int]]]:
        """These spell a token's beginning with a shorter new token, and its end in old pieces."""
        token_of = {tuple(pieces): token for token, pieces in self.of.items() if len(pieces) > 1}
        found: dict[int, list[list[int]]] = {}
        for token, pieces in self.of.items():
            for at in range(2, len(pieces)):
                if len(beginning := merged(pieces[:at], token_of)) < at:
                    found.setdefault(token, []).append([*beginning, *pieces[at:]])
        return found

    def spell(self, ids: Sequence[int]) -> list[int]:
        return [*chain.from_iterable(self.of.get(each, (each,)) for each in ids)]

    def ends(self, ids: Sequence[int]) -> list[int]:
        return [end - 1 for end in accumulate(len(self.of.get(each, (each,))) for each in ids)]

    def nth(self, index: int) -> Tensor:
        """Give that piece of each new token, or its last where it has fewer."""
        pieces = [each[min(index, len(each) - 1)] for each in self.of.values()]
        return torch.tensor(pieces, dtype=torch.long)
