"""The input and output rows of the new ids, as the original teaches them."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.tensor_file import save_tensors
from tokmend.model.data.pieces import OldPieces
from tokmend.model.init.mixed_rows import MixedRows
from tokmend.model.init.piece_states import early_changes

_MIX = (0.0, 0.49, 0.7, 0.42, 0.35, 0.28)
"""A row starts as this mix of its first, mean and last old pieces, and of their early changes."""
_MOST_LENGTH = 1.5
"""A row stays within this many times the length of its script's old rows."""
_SHARED_RATE, _OWN_RATE = 0.008, 0.03
_MAPPED_ROWS_A_DIMENSION, _RIDGE = 8, 1e-3


class TaughtRows(NamedTuple):
    """Each is [new tokens, width]."""

    input_rows: Tensor
    output_rows: Tensor

    @classmethod
    def read(cls, path: Path) -> Self:
        tensors = load_file(path)
        return cls(*(tensors[name] for name in cls._fields))

    def write(self, path: Path) -> None:
        tensors = {
            name: rows.detach().cpu().contiguous().clone() for name, rows in self._asdict().items()
        }
        save_tensors(tensors, path, metadata={"format_version": "1"})

    @torch.no_grad()
    def apply(self, model: LanguageModel, ids: Tensor) -> None:
        for matrix, rows in reversed([*zip(model.matrices, self, strict=True)]):
            matrix[ids] = rows[: len(ids)].to(matrix)


class TokenRows(nn.Module):
    """A tied head has the input rows. A head of its own has rows to train, if it writes them."""

    def __init__(
        self, model: LanguageModel, pieces: OldPieces, start: int, *, writes: bool
    ) -> None:
        """The model has grown, and the rows begin as those that it holds."""
        super().__init__()
        self._model, self._pieces = model, pieces
        self.ids = torch.tensor(list(pieces.of), device=model.device)
        embedding, head = model.embedding.weight, model.head.weight
        old = embedding[sorted(set(pieces.spell(list(pieces.of))))].float()
        self._most_length = _MOST_LENGTH * float(old.norm(dim=1).mean())
        self.inputs = MixedRows(embedding, pieces, _MIX, early_changes(model, pieces, start))
        self._guess = self.inputs().detach()
        self.outputs = MixedRows(head, pieces, (0.0,) * 3) if writes and not model.tied else None
        self.start_from(TaughtRows(embedding[self.ids], head[self.ids]))

    def forward(self) -> tuple[Tensor, Tensor]:
        """Give the input and the output rows, each [new tokens, width]."""
        inputs = self.inputs().renorm(2, 0, self._most_length)
        if self._model.tied:
            return inputs, inputs
        return inputs, self.outputs() if self.outputs else self._model.head.weight[self.ids].float()

    def start_from(self, rows: TaughtRows, slots: Tensor | slice = slice(None)) -> None:
        self.inputs.start_from(rows.input_rows, slots)
        if self.outputs:
            self.outputs.start_from(rows.output_rows, slots)

    def take_from(self, finished: LanguageModel | None, ids: Collection[int]) -> Tensor:
        """Start these ids from a finished repair's rows, and give the slots of the others."""
        is_known = torch.tensor([each in ids for each in self._pieces.of], device=self.ids.device)
        if finished:
            known = TaughtRows(*(matrix[self.ids[is_known]] for matrix in finished.matrices))
            self.start_from(known, is_known)
        return (~is_known).nonzero()[:, 0]

    def guess(self, slots: Tensor) -> None:
        """Start these input rows afresh, from their pieces."""
        self.inputs.start_from(self._guess[slots], slots)

    @torch.no_grad()
    def map_outputs(self, slots: Tensor) -> None:
        """Start these output rows from their input rows, by the map that fits the old ids best."""
        if self.outputs:
            model = self._model
            every = model.rows // (_MAPPED_ROWS_A_DIMENSION * model.head.weight.shape[1]) + 1
            inputs, outputs = (each[::every].float().cpu() for each in model.matrices)
            moments = inputs.T @ inputs
            moments += _RIDGE * moments.diagonal().mean() * torch.eye(len(moments))
            mapping = torch.linalg.solve(moments, inputs.T @ outputs).to(model.device)
            self.outputs.start_from(self()[0][slots] @ mapping, slots)

    @property
    def learning_rate(self) -> float:
        """This is the usual peak for an input row's own part."""
        return _OWN_RATE * self.inputs.entry_size

    def groups(self, scale: float) -> list[dict[str, Any]]:
        """Give an optimiser's groups, at `scale` times the usual rates."""
        parts = filter(None, (self.inputs, self.outputs))
        groups = [group for part in parts for group in part.groups(_SHARED_RATE, _OWN_RATE)]
        return [group | {"peak": scale * group["peak"]} for group in groups]

    def write(self) -> None:
        """Put the rows into the model's own matrices."""
        TaughtRows(*self()).apply(self._model, self.ids)
