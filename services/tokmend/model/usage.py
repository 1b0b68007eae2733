"""Which ids the target text uses, how often, and after what."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import regex
import torch
from torch import Tensor

from tokmend.model.ngrams import ORDER, NGrams
from tokmend.model.objective import Objective


@dataclass(frozen=True)
class Usage:
    """A token's place in `ids` is its slot, and the n-grams are counted in slots."""

    ids: Tensor
    """The new ids, the other ids that hold a target character, then the rest of the text's."""
    trained: int
    """How many of `ids`, from the first, only the target uses. Only their rows ever change."""
    slots: Tensor
    """For each row. An id that the text lacks has `len(ids)`."""
    counts: Tensor
    ngrams: NGrams
    line_end: int

    @classmethod
    def count(
        cls, objective: Objective, lines: Sequence[str], new_ids: Tensor, target_pattern: str
    ) -> Self:
        network, target = objective.network, regex.compile(target_pattern)
        text = objective.running_text(lines)
        old = sorted(set(text.unique().tolist()) - set(new_ids.tolist()))
        spelled = objective.tokenizer.decode_batch([[each] for each in old])
        own = [each for each, token in zip(old, spelled, strict=True) if target.search(token)]
        ids = torch.tensor([*new_ids.tolist(), *own, *sorted(set(old) - set(own))])
        slots = torch.full((network.rows,), len(ids))
        slots[ids] = torch.arange(len(ids))
        tokens, place = slots[text], network.device.place
        return cls(
            ids=ids.to(place),
            trained=len(new_ids) + len(own),
            slots=slots.to(place),
            counts=tokens.bincount(minlength=len(ids)).to(place),
            ngrams=NGrams(tokens, len(ids), place),
            line_end=int(tokens[-1]),
        )

    @property
    def trained_ids(self) -> Tensor:
        return self.ids[: self.trained]

    def contexts(self, rows: Tensor) -> Tensor:
        """The slots that end at each position of a causal batch, whose prefix ends a line."""
        slots = torch.nn.functional.pad(
            self.slots[rows[:, 1:]], (ORDER - 1, 0), value=self.line_end
        )
        return slots.unfold(1, ORDER - 1, 1)
