"""Bits per byte on the validation split, against the original's."""

from collections.abc import Sequence

from tokmend.model.compute import Compute
from tokmend.model.data import passages
from tokmend.model.data.held_out import passage_bytes
from tokmend.model.data.objective import Objective
from tokmend.model.evaluate.score import score
from tokmend.model.journal import Journal
from tokmend.report.tokenizer import NewToken

AIM = 0.85
"""A repair may lose this share of a margin, so that the verdict's own sample seldom disagrees."""
_TOKENS_A_PROMPT, _LEAST_PROMPTS, _MOST_PROMPTS = 3000, 24, 512
_SCORED_BYTES_A_PROMPT = 190


def validation_prompts(compute: Compute) -> int:
    """Give the size of the validation that this budget can afford."""
    return min(max(round(compute.tokens / _TOKENS_A_PROMPT), _LEAST_PROMPTS), _MOST_PROMPTS)


class PassageLoss:
    def __init__(
        self, original: Objective, lines: Sequence[str], prompts: int, journal: Journal
    ) -> None:
        # Rows gain in a text's first words and lose after them, so sentences would flatter them.
        cut = list(passages.cut(lines, passage_bytes(original.prefix, original.model)))
        self._passages = passages.spread(cut, _SCORED_BYTES_A_PROMPT * prompts)
        self._bits = journal.keep(
            "passage-bits", float, lambda: sum(score(original, self._passages).bits)
        )

    def change(self, student: Objective, tokens: Sequence[NewToken]) -> float:
        """Give after / before - 1."""
        return sum(score(student, self._passages, tokens).bits) / max(self._bits, 1e-9) - 1
