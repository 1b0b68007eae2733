"""Input rows in a form that lets a rare token learn from the others."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from tokmend.model.checkpoint.grow import piece_means
from tokmend.model.data.teacher import OldPieces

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
        self._entry = float(embedding[::64].std())

    def forward(self, slots: Tensor | slice = slice(None)) -> Tensor:
        return self.parts[slots] @ self.mix + self.features[slots] @ self.shared + self.own[slots]

    def put_into(self, embedding: nn.Module, slots: Tensor) -> RemovableHandle:
        """Inside, the embedding gives these rows at the positions whose slot is not negative."""

        def replace(_: nn.Module, __: object, output: Tensor) -> Tensor:
            # Gemma scales inside its embedding.
            rows = self(slots[slots >= 0]) * getattr(embedding, "embed_scale", 1.0)
            return output.masked_scatter((slots >= 0)[..., None], rows.to(output.dtype))

        return embedding.register_forward_hook(replace)

    def groups(self, shared_rate: float, own_rate: float) -> list[dict[str, Any]]:
        """Give an optimiser's groups. The rates are shares of the size of an embedding's entry."""
        peaks = {self.shared: shared_rate * self._entry, self.own: own_rate * self._entry}
        return [
            {"params": [p], "peak": peak} for p, peak in (peaks | {self.mix: _MIX_RATE}).items()
        ]
