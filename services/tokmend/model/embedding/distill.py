"""Training the new rows alone, so that text without a new token keeps its very embedding."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tokmend.model.checkpoint.grow import Growth
from tokmend.model.data.passages import cut
from tokmend.model.data.pieces import OldPieces
from tokmend.model.init.mixed_rows import MixedRows, put_rows

_PASSAGE_BYTES = (60, 120, 120, 300)
"""A short passage has few new tokens, so its embedding says more about each."""
_BATCH_BYTES = {"cpu": 2_400, "mps": 10_000, "cuda": 40_000}
_MIX = (0.1, 1.2, 0.15)
"""A mean of rows is shorter than a row, and the position's embedding would drown it."""
_SHARED_RATE, _OWN_RATE = 0.02, 0.02
_DRAWN = 4
"""One passage is kept of this many, for having the tokens that were seen least."""


class Distiller:
    """One encoder is both teacher and student: they differ in the tokenizer and the new rows."""

    def __init__(self, encoder: Any, tokenizer: Any, growth: Growth) -> None:
        """`tokenizer` is the repaired one."""
        self._encoder, self._tokenizer, self._device = encoder, tokenizer, encoder.device
        self._embedding = encoder[0].auto_model.get_input_embeddings()
        self._ids = set(growth.ids.tolist())
        self._slots = torch.full((len(tokenizer),), -1, device=self._device)
        self._slots[growth.ids] = torch.arange(len(self._ids), device=self._device)
        self.rows = MixedRows(self._embedding.weight, OldPieces(growth), _MIX)
        groups = self.rows.groups(_SHARED_RATE, _OWN_RATE)
        self._optimizer = torch.optim.Adam(groups, betas=(0.8, 0.98))

    def batches(self, lines: Sequence[str], seed: int) -> Iterator[list[str]]:
        """Yield passages of like length without end."""
        dice, seen = random.Random(seed), Counter[int]()
        while True:
            most = dice.choice(_PASSAGE_BYTES)
            count = _BATCH_BYTES[self._device.type] // most
            drawn = [
                dice.choice([*cut([line[:4000]], most)] or [line])
                for line in dice.choices(lines, k=_DRAWN * count)
            ]
            new = [self._ids.intersection(ids) for ids in self._tokenizer(drawn)["input_ids"]]
            needs = [sum(1 / (1 + seen[each]) for each in ids) for ids in new]
            kept = sorted(range(len(drawn)), key=needs.__getitem__)[-count:]
            seen.update(each for at in kept for each in new[at])
            yield [drawn[at] for at in kept]

    def step(self, passages: list[str], rate: float) -> tuple[float, int]:
        """Move at a share `rate` of the peak, and return the loss and the tokens that were read."""
        with torch.no_grad():
            wanted = self._pooled(self._features(self._encoder.tokenizer, passages))
        features = self._features(self._tokenizer, passages)
        slots = self._slots[features["input_ids"]]
        # Any old id can stand in, but for padding's, by which RoBERTa counts positions.
        stand_in = len(self._embedding.weight) // 2
        features["input_ids"] = features["input_ids"].where(slots < 0, stand_in)
        with put_rows(self._embedding, self.rows(), lambda _: slots):
            found = self._pooled(features)
        # The length counts too, since some indexes rank by the dot product.
        loss = ((found - wanted).square().sum(1) / wanted.square().sum(1)).mean()
        self._optimizer.zero_grad()
        loss.backward()
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * rate
        if nn.utils.clip_grad_norm_(self.rows.parameters(), 1.0).isfinite():
            self._optimizer.step()
        return loss.item(), int(features["attention_mask"].sum())

    def _features(self, tokenizer: Any, passages: list[str]) -> dict[str, Tensor]:
        most = self._encoder.max_seq_length
        encoded = tokenizer(
            passages, padding=True, truncation=True, max_length=most, return_tensors="pt"
        )
        return {name: encoded[name].to(self._device) for name in ("input_ids", "attention_mask")}

    def _pooled(self, features: dict[str, Tensor]) -> Tensor:
        embeddings: Tensor = self._encoder(dict(features))["sentence_embedding"].float()
        return embeddings
