"""Rows in a form that lets a rare token learn from the others."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from tokmend.model.checkpoint.grow import piece_means
from tokmend.model.data.pieces import OldPieces

_MIX_RATE = 0.02
_MOST_FEATURES = 1024


class MixedRows(nn.Module):
    """A row is a mix of its pieces, plus a map of them that all tokens share, plus its own."""

    def __init__(
        self, embedding: Tensor, old: OldPieces, mix: Sequence[float], others: Sequence[Tensor] = ()
    ) -> None:
        """A row starts as that `mix` of its first, mean and last old pieces, and of `others`."""
        super().__init__()
        means = piece_means(embedding, list(old.of.values()))
        firsts, lasts = (embedding[old.nth(at)].float() for at in (0, -1))
        self.parts = torch.stack([firsts, means, lasts, *others], 2)
        features = self.parts[:, :, :3].flatten(1)
        if features.shape[1] > _MOST_FEATURES:  # A random projection keeps their distances.
            features = features @ torch.randn(features.shape[1], _MOST_FEATURES).to(features)
        self.features = nn.functional.normalize(features)
        self.mix = nn.Parameter(torch.tensor(mix[: self.parts.shape[2]]).to(means))
        self.shared = nn.Parameter(means.new_zeros(features.shape[1], means.shape[1]))
        self.own = nn.Parameter(torch.zeros_like(means))
        self.offset = nn.Parameter(means.new_zeros(means.shape[1]))
        self.entry_size = float(embedding[::64].std())

    def forward(self) -> Tensor:
        return self.parts @ self.mix + self.features @ self.shared + self.offset + self.own

    @torch.no_grad()
    def start_from(self, rows: Tensor, slots: Tensor | slice = slice(None)) -> None:
        self.own[slots] += rows.to(self.own) - self()[slots]

    def groups(self, shared_rate: float, own_rate: float) -> list[dict[str, Any]]:
        """Give an optimiser's groups. The rates are shares of the size of an embedding's entry."""
        rates = {self.shared: shared_rate, self.offset: shared_rate, self.own: own_rate}
        peaks = {each: rate * self.entry_size for each, rate in rates.items()}
        return [
            {"params": [p], "peak": peak} for p, peak in (peaks | {self.mix: _MIX_RATE}).items()
        ]


def put_rows(
    embedding: nn.Module, rows: Tensor, slots_of: Callable[[Tensor], Tensor]
) -> RemovableHandle:
    """Inside, the embedding gives one of `rows` wherever the ids' slot is not negative."""

    def replace(_: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        slots = slots_of(arguments[0])
        found = rows[slots[slots >= 0]] * getattr(embedding, "embed_scale", 1.0)  # Gemma scales.
        return output.masked_scatter((slots >= 0)[..., None], found.to(output.dtype))

    return embedding.register_forward_hook(replace)
