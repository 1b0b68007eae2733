"""A causal model that reads a batch of rows and then goes on from them, with its KV cache."""

import inspect
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.onednn import fast_linear

_LEAST_SHARED_TOKENS = 8


class Decoder:
    """Logits are as the model is used: its `suppress_tokens` have no chance."""

    def __init__(self, model: LanguageModel, padding: int) -> None:
        self._module, self._device, self._padding = model.module, model.device, padding
        self._accepted = inspect.signature(model.module.forward).parameters
        self._cache_name = "cache" if "cache" in self._accepted else "past_key_values"
        suppressed = model.module.generation_config.suppress_tokens or []
        self._suppressed = torch.tensor(suppressed, dtype=torch.long, device=model.device)
        self._cache: Any = None
        self._ids = self._mask = torch.empty(0)

    def read(self, rows: Sequence[Sequence[int]], last: int = 1) -> Tensor:
        """Start again, and give the logits at the `last` positions of each row.

        What all rows begin with, such as a system prompt, is read once. Padding follows it.
        """
        shared = self._share(rows, min(map(len, rows)) - last)
        width = max(map(len, rows))

        def padded(row: Sequence[int], padding: int) -> list[int]:
            return [*row[:shared], *[padding] * (width - len(row)), *row[shared:]]

        self._ids = self._tensor([padded(row, self._padding) for row in rows])
        self._mask = self._tensor([padded([1] * len(row), 0) for row in rows])
        return self._forward(width - shared, last)

    def step(self, ids: Tensor) -> Tensor:
        """Add one id to each row, and give the logits for the next."""
        self._ids = torch.cat([self._ids, ids[:, None]], 1)
        self._mask = torch.cat([self._mask, torch.ones_like(ids)[:, None]], 1)
        return self._forward(1, 1)[:, 0]

    def keep(self, rows: Sequence[int]) -> None:
        index = self._tensor(rows)
        self._ids, self._mask = self._ids[index], self._mask[index]
        # A family's own cache can hold states that an inherited method would leave behind.
        kind = type(self._cache)
        if kind.__module__ == "transformers.cache_utils" or "reorder_cache" in vars(kind):
            self._cache.reorder_cache(index)
        else:
            self._cache = None

    @property
    def cache_bytes(self) -> int:
        parts = (
            getattr(layer, name, None) for layer in self._layers for name in ("keys", "values")
        )
        return sum(part.nbytes for part in parts if part is not None)

    @property
    def _layers(self) -> Sequence[Any]:
        return getattr(self._cache, "layers", ())

    def _share(self, rows: Sequence[Sequence[int]], most: int) -> int:
        """Only full attention can pass over padding in the middle of a row."""
        self._cache = None
        columns = takewhile(lambda ids: len(set(ids)) == 1, zip(*rows, strict=False))
        shared = min(sum(1 for _ in columns), most)
        if len(rows) == 1 or shared < _LEAST_SHARED_TOKENS or "position_ids" not in self._accepted:
            return 0
        self._ids = self._tensor([rows[0][:shared]])
        self._mask = torch.ones_like(self._ids)
        self._forward(shared, 1)
        if {type(layer).__name__ for layer in self._layers} != {"DynamicLayer"}:
            self._cache = None
            return 0
        self.keep([0] * len(rows))
        return 0 if self._cache is None else shared

    @torch.no_grad()
    def _forward(self, unread: int, last: int) -> Tensor:
        """A model that gives no cache reads all of its rows again."""
        start = 0 if self._cache is None else -unread
        attends = any(hasattr(layer, "keys") for layer in self._layers)
        inputs = {
            "input_ids": self._ids[:, start:],
            "attention_mask": self._mask if attends else self._mask[:, start:],
            "position_ids": (self._mask.cumsum(1) - 1).clamp(min=0)[:, start:],
            "use_cache": True,
            "logits_to_keep": last,
            self._cache_name: self._cache,
        }
        with fast_linear(self._module.get_input_embeddings().weight):
            output = self._module(**{n: inputs[n] for n in inputs if n in self._accepted})
        self._cache = output.get(self._cache_name)
        logits: Tensor = output.logits[:, -last:].float()
        return logits.index_fill_(2, self._suppressed, -torch.inf)

    def _tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, device=self._device)
