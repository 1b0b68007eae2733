"""The head, cut to the ids that the job's text uses and the commonest others."""

import torch
from torch import Tensor
from torch.nn.functional import linear

from tokmend.model.data.objective import Objective
from tokmend.model.data.pieces import OldPieces
from tokmend.tokenizer.format.pieces import continuing_ids

_COMMON_IDS = 3000
"""A tokenizer's first ids are its commonest."""
_NEVER = -1e4


class Softmax:
    """Its columns are old ids and then the new ones. An old id joins once a batch has held it."""

    def __init__(self, student: Objective, pieces: OldPieces, *, writes_new_tokens: bool) -> None:
        self.model = model = student.model
        self.writes_new_tokens = writes_new_tokens
        self.continues = torch.zeros(model.rows, dtype=torch.bool, device=model.device)
        """[rows]: the id begins inside a character."""
        self.continues[continuing_ids(student.tokenizer)] = True
        self.new_ids = torch.tensor(list(pieces.of), device=model.device)
        self.slots = torch.full((model.rows,), -1, device=model.device)
        """[rows]: each new id's place among the new tokens, and -1 for an old one."""
        self.slots[self.new_ids] = torch.arange(len(self.new_ids), device=model.device)
        self.first_pieces = torch.arange(model.rows, device=model.device)
        self.first_pieces[self.new_ids] = pieces.nth(0).to(model.device)
        self._old = self.new_ids[:0]
        self._columns = torch.full_like(self.slots, -1)
        self.include(torch.arange(min(_COMMON_IDS, model.rows), device=model.device))
        self.include(self.new_ids.new_tensor(pieces.spell(list(pieces.of))))

    def include(self, ids: Tensor) -> None:
        ids = ids.unique()
        if len(fresh := ids[(self._columns[ids] < 0) & (self.slots[ids] < 0)]):
            self._old = torch.cat([self._old, fresh])
            self.ids = torch.cat([self._old, self.new_ids])
            """[columns]"""
            self._columns[self.ids] = torch.arange(len(self.ids), device=ids.device)
            self._weight = self.model.head.weight[self._old]

    def column(self, ids: Tensor) -> Tensor:
        """[ids, 1]"""
        return self._columns[ids][:, None]

    @torch.no_grad()
    def teacher(self, states: Tensor) -> Tensor:
        return self.old_logits(states).log_softmax(1)

    def student(self, states: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([self.old_logits(states), self.new_logits(states, rows)], 1).log_softmax(1)

    def old_logits(self, states: Tensor) -> Tensor:
        return self.model.finish(linear(states, self._weight, self._bias(self._old)))

    def new_logits(self, states: Tensor, rows: Tensor) -> Tensor:
        if not (self.writes_new_tokens or self.model.tied):  # Their rows are never the choice.
            return rows.new_full((len(states), len(rows)), _NEVER)
        bias = self._bias(self.new_ids)
        return self.model.finish(
            linear(states.float(), rows, bias if bias is None else bias.float())
        )

    def _bias(self, ids: Tensor) -> Tensor | None:
        bias: Tensor | None = self.model.head.bias
        return None if bias is None else bias[ids]
