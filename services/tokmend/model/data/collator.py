"""The same text for the student and the teacher, padded and aligned at the student's boundaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, takewhile

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tokmend.model.data.pieces import OldPieces


@dataclass(frozen=True)
class Example:
    prompt: list[int]
    """This has one id or more."""
    answer: list[int]
    """The losses on logits score these ids."""
    whole: list[int] | None = None
    """For each id of the answer: the new token that it is the first piece of, or else itself."""
    given: frozenset[int] = frozenset()
    """These places of the answer are read and not scored, since nothing foretells them."""

    @property
    def is_scored(self) -> list[bool]:
        return [at not in self.given for at in range(len(self.answer))]


@dataclass(frozen=True)
class AlignedBatch:
    """The rows hold what follows `prefix`. S is the student's length, and T the teacher's."""

    prefix: tuple[int, ...]
    """Every example begins with these old ids."""
    ids: Tensor
    """[rows, S]"""
    old_ids: Tensor
    """[rows, T]"""
    ends: Tensor
    """[rows, S]: the teacher's position that ends where the student's does."""
    is_text: Tensor
    """[rows, S]: false at padding."""
    is_scored: Tensor
    """[rows, S]: the position predicts an id of the answer."""
    labels: Tensor
    """[scored]"""
    whole: Tensor
    """[scored]: the new token that each label is the first piece of, or else the label."""


def collate(examples: Sequence[Example], pieces: OldPieces, device: torch.device) -> AlignedBatch:
    columns = zip(*(each.prompt[:-1] for each in examples), strict=False)
    alike = takewhile(lambda ids: len(set(ids)) == 1 and ids[0] not in pieces.of, columns)
    prefix = tuple(ids[0] for ids in alike)
    rows = [[*each.prompt[len(prefix) :], *each.answer] for each in examples]
    scored = [
        [False] * (len(row) - len(each.answer) - 1) + each.is_scored + [False]
        for row, each in zip(rows, examples, strict=True)
    ]

    def padded(values: Sequence[Sequence[int]]) -> Tensor:
        return pad_sequence([torch.tensor(each) for each in values], batch_first=True).to(device)

    def joined(values: Sequence[Sequence[int]]) -> Tensor:
        kept = map(compress, values, (each.is_scored for each in examples))
        return torch.tensor([i for each in kept for i in each], dtype=torch.long, device=device)

    return AlignedBatch(
        prefix=prefix,
        ids=padded(rows),
        old_ids=padded([pieces.spell(row) for row in rows]),
        ends=padded([pieces.ends(row) for row in rows]),
        is_text=padded([[True] * len(row) for row in rows]),
        is_scored=padded(scored),
        labels=joined([each.answer for each in examples]),
        whole=joined([each.whole or each.answer for each in examples]),
    )
