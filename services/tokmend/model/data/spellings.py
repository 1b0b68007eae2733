"""The likelihood of a text for a model that may write each new token whole, or in its old pieces.

Both write the same text, so their probabilities add (Cao and Rimell, 2021). Whatever has been
written is read in new tokens, as it is served. The context then depends on the text alone, which
keeps the sum a probability: no text can gain from what another is also given.
"""

from collections.abc import Sequence

import numpy as np
import torch

from tokmend.model.checkpoint.onednn import fast_linear
from tokmend.model.data.objective import Objective
from tokmend.model.data.pieces import merged
from tokmend.model.data.tree import Path, TreeReader
from tokmend.report.tokenizer import NewToken


class Spellings:
    def __init__(self, objective: Objective, tokens: Sequence[NewToken]) -> None:
        self._objective, self._reader = objective, TreeReader(objective.model)
        decode = objective.tokenizer.decode
        # The pieces of a character that the original lacks are its unknown token.
        self._pieces = {
            token.id: token.old_ids
            for token in tokens
            if len(token.old_ids) > 1 and decode([*token.old_ids]) == decode([token.id])
        }
        self._token_of = {pieces: token for token, pieces in self._pieces.items()}

    def nats(self, text: str) -> float:
        """Give the text's negative log-likelihood after the objective's prefix."""
        context, room = tuple(self._objective.prefix), self._objective.model.context_tokens
        steps: dict[Path, dict[int, float]] = {}
        lattices = []
        for token in self._objective.encode(text):
            pieces = self._pieces.get(token, (token,))
            pieces = pieces if len(context) + len(pieces) <= room else (token,)
            edges = []
            for start in range(len(pieces)):
                path = (*context, *merged(pieces[:start], self._token_of))
                for end in range(start + 1, len(pieces) + 1):
                    is_whole = end - start == len(pieces)
                    if (step := token if is_whole else self._one(pieces[start:end])) is not None:
                        steps.setdefault(path, {})[step] = 0.0
                        edges.append((start, end, path, step))
            lattices.append((len(pieces), edges))
            context = (*context, token)
        with fast_linear(self._objective.model.embedding.weight):
            self._fill(steps)
        total = 0.0
        for size, edges in lattices:
            reached = [0.0, *[-np.inf] * size]
            for start, end, path, step in edges:
                reached[end] = np.logaddexp(reached[end], reached[start] + steps[path][step])
            total -= reached[size]
        return float(total)

    def _one(self, pieces: Path) -> int | None:
        return pieces[0] if len(pieces) == 1 else self._token_of.get(pieces)

    @torch.no_grad()
    def _fill(self, steps: dict[Path, dict[int, float]]) -> None:
        """Set the logprob of each step after its path."""
        if not steps:
            return
        model, wanted = self._objective.model, iter(steps.values())
        at_once = max(4 * model.preset.logits_at_once // model.rows, 1)
        for states in self._reader.states(list(steps)).split(at_once):
            for logprobs in model.finish(model.head(states)).log_softmax(1):
                found = next(wanted)
                found.update(zip(list(found), logprobs[list(found)].tolist(), strict=True))
