"""Which ids the target text uses, how often, and after what."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import regex
import torch
from tokenizers import Tokenizer
from torch import Tensor

from tokmend.model.checkpoint.grow import Growth
from tokmend.model.data.ngrams import ORDER, NGrams
from tokmend.model.data.objective import IGNORED, Objective
from tokmend.tokenizer.format.bytelevel import unspell
from tokmend.tokenizer.format.rule import completions, unfinished_end


@dataclass(frozen=True)
class CorpusStats:
    """A token's place in `ids` is its slot, and the n-grams are counted in slots."""

    ids: Tensor
    """The new ids come first, then old ids that only the target uses, then the text's others."""
    trained: int
    """Only the target uses this many of `ids`, from the first. Only their rows ever change."""
    slots: Tensor
    """Each row has one. An id that the text lacks has `len(ids)`."""
    counts: Tensor
    ngrams: NGrams
    line_end: int

    @classmethod
    def count(
        cls, objective: Objective, lines: Sequence[str], growth: Growth, target_pattern: str
    ) -> Self:
        """The target's old pieces are trained though the text now lacks them: a model that still
        expects them spells its words out, and is slow."""
        model, target = objective.model, regex.compile(target_pattern)
        text = objective.running_text(lines)
        new_ids = growth.ids.tolist()
        old = set(text.unique().tolist()) - set(new_ids)
        candidates = sorted(old.union(*growth.pieces()) - set(new_ids))
        own = [each for each in candidates if _is_own(objective.tokenizer, each, target)]
        ids = torch.tensor([*new_ids, *own, *sorted(old - set(own))])
        slots = torch.full((model.rows,), len(ids))
        slots[ids] = torch.arange(len(ids))
        tokens, device = slots[text], model.device
        return cls(
            ids=ids.to(device),
            trained=len(new_ids) + len(own),
            slots=slots.to(device),
            counts=tokens.bincount(minlength=len(ids)).to(device),
            ngrams=NGrams(tokens, len(ids), device),
            line_end=int(tokens[-1]),
        )

    @property
    def trained_ids(self) -> Tensor:
        return self.ids[: self.trained]

    def histories(self, labels: Tensor) -> Tensor:
        """Give the slots that come before each label of a causal batch, whose rows begin lines."""
        slots = self.slots[labels.clamp(min=0)].masked_fill(labels == IGNORED, self.line_end)
        slots = torch.nn.functional.pad(slots[:, :-1], (ORDER - 1, 0), value=self.line_end)
        return slots.unfold(1, ORDER - 1, 1)


def _is_own(tokenizer: Tokenizer, token: int, target: regex.Pattern[str]) -> bool:
    """It holds a target character, or ends in bytes that begin no other."""
    text = tokenizer.decode([token])
    if target.search(text):
        return True
    if not text.endswith("\ufffd"):
        return False
    prefix = unfinished_end(unspell(tokenizer.id_to_token(token) or ""))
    is_narrow = len(prefix) > 1 or b"\xe0" <= prefix < b"\xf0"  # Hangul fills whole lead bytes.
    assigned = regex.findall(r"\P{Cn}", "".join(completions(prefix))) if is_narrow else []
    return bool(assigned) and all(map(target.match, assigned))
