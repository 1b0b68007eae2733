"""Running rows after a prefix whose keys and values are computed once, such as a system prompt."""

import copy
import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from tokmend.model.checkpoint.load import LanguageModel, outputs_of

_KEPT_PREFIXES = 64
_ATTENTION_CACHES = {"DynamicLayer", "DynamicSlidingWindowLayer"}


class PrefixCache:
    """A model with other layers than attention reads the prefix again in each row."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        accepted = inspect.signature(model.module.forward).parameters
        self._name = "cache" if "cache" in accepted else "past_key_values"
        self._cached = lru_cache(_KEPT_PREFIXES)(self._read)

    def run(
        self,
        prefix: tuple[int, ...],
        ids: Tensor,
        watched: Sequence[nn.Module],
        before: nn.Module | None,
        changes: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> tuple[Tensor, list[Tensor]]:
        """Give the input of the head or of `before`, and the outputs of `watched`.

        For `ids` of [rows, length], each is [rows, length, width]. Other shapes are left out.
        `changes` to the model do not reach a cached prefix, which other rows read without them.
        """
        length, options = ids.shape[1], {}
        if cache := copy.deepcopy(self._cached(prefix)) if prefix else None:
            cache.reorder_cache(ids.new_zeros(len(ids)))
            options = {self._name: cache, "use_cache": True}
        else:
            ids = torch.cat([ids.new_tensor(prefix).expand(len(ids), -1), ids], 1)
        with changes(), outputs_of(watched) as seen:
            states = self._model.states({"input_ids": ids}, before, **options)
        found = [each[:, -length:] for each in seen if each.shape[:-1] == ids.shape]
        return states[:, -length:], found

    @torch.no_grad()
    def _read(self, prefix: tuple[int, ...]) -> Any:
        ids = torch.tensor([prefix], device=self._model.device)
        cache = self._model.module(input_ids=ids, use_cache=True).get(self._name)
        kinds = {type(layer).__name__ for layer in getattr(cache, "layers", ())}
        is_plain = type(cache).__name__ == "DynamicCache" and kinds <= _ATTENTION_CACHES
        return cache if is_plain else None
