"""Giving every vocabulary-sized tensor a row for each id."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import torch
from torch import Tensor, nn

from tokmend.errors import InputError
from tokmend.model.checkpoint.load import LanguageModel, refusing
from tokmend.report.tokenizer import NewToken
from tokmend.source.families import nested_configs, text_configs

ROW_MULTIPLE = 128
"""vLLM and SGLang pad to 64, and tensor parallelism splits the rows evenly among its GPUs."""
_UNPADDED = "unpadded_vocab_size"


@dataclass(frozen=True)
class Growth:
    rows_before: int
    rows: int
    tokens: tuple[NewToken, ...]

    @classmethod
    def plan(
        cls, rows_before: int, vocabulary_size: int, tokens: Sequence[NewToken], min_rows: int = 0
    ) -> Self:
        rounded = -(-vocabulary_size // ROW_MULTIPLE) * ROW_MULTIPLE
        rows = max(rows_before, min_rows)
        rows = rows if vocabulary_size <= rows else rounded
        return cls(rows_before, rows, tuple(tokens))

    @property
    def ids(self) -> Tensor:
        return torch.tensor([token.id for token in self.tokens], dtype=torch.long)

    def pieces(self) -> list[list[int]]:
        """Give those old ids of each token that have a row."""
        return [[i for i in token.old_ids if i < self.rows_before] for token in self.tokens]

    def old_pieces(self) -> Tensor:
        return torch.tensor(sorted({i for each in self.pieces() for i in each}), dtype=torch.long)

    def grown(self, tensor: Tensor, axis: int = 0) -> Tensor:
        """A token's row is the mean of its old pieces' rows. A padding row is the mean of all,
        whose logit is the mean logit, so it is never a likely token."""
        old = tensor.movedim(axis, 0)
        if not tensor.is_floating_point():  # A table of experts has no mean.
            taken = torch.arange(self.rows).clamp(max=len(old) - 1)
            taken[self.ids] = taken.new_tensor([(each or [0])[-1] for each in self.pieces()])
            return old[taken].movedim(0, axis).contiguous()
        flat = old.reshape(len(old), -1)
        mean = flat.mean(0, dtype=torch.float32).to(flat.dtype)
        new = torch.cat([flat, mean.expand(self.rows - len(flat), -1)])
        if self.tokens:
            new[self.ids] = piece_means(flat, self.pieces()).to(flat.dtype)
        return new.reshape(self.rows, *old.shape[1:]).movedim(0, axis).contiguous()

    def silence(self, model: LanguageModel, ids: Tensor) -> None:
        """Give these ids the mean output row. Its logit is the mean, and so never the highest."""
        head = model.head.weight
        head[ids] = head[: self.rows_before].mean(0, dtype=torch.float32).to(head.dtype)

    def patched(self, config: dict[str, Any]) -> dict[str, Any]:
        """Give a config.json in which every copy of the vocabulary's size has grown."""
        patched = copy.deepcopy(config)
        text_side: list[Any] = text_configs(patched)
        # A size that is the family's default is often left out.
        text_side[-1].setdefault("vocab_size", self.rows_before)
        every: list[Any] = list(nested_configs(patched))
        for each in every:
            each.update({key: self.rows for key in each if self._is_size(key, each[key])})
        for each in text_side:
            if each.get(_UNPADDED):  # The logits are cut at this size.
                each[_UNPADDED] = max([each[_UNPADDED], *(token.id + 1 for token in self.tokens)])
        return patched

    def _is_size(self, key: str, value: object) -> bool:
        return "vocab_size" in key and value == self.rows_before


def piece_means(rows: Tensor, pieces: Sequence[Sequence[int]]) -> Tensor:
    """Give the float32 mean of each list of rows, and the mean of all rows for an empty list."""
    flat = torch.tensor([i for each in pieces for i in each], dtype=torch.long, device=rows.device)
    starts = torch.tensor([0, *accumulate(map(len, pieces))][:-1], device=rows.device)
    used, index = flat.unique(return_inverse=True)
    means = nn.functional.embedding_bag(index, rows[used].float(), starts, mode="mean")
    means[torch.tensor([not each for each in pieces])] = rows.mean(0, dtype=torch.float32)
    return means


def grow(model: LanguageModel, growth: Growth, *, untie: bool) -> None:
    """With `untie`, a tied head gets a matrix of its own, unless the model must stay tied."""
    module, unties = model.module, untie and model.tied and model.may_untie
    tensors = module.state_dict(keep_vars=True)
    axes = vocabulary_axes(model, growth.rows_before)
    for tensor, axis in {tensors[name]: axis for name, axis in axes.items()}.items():
        tensor.data = growth.grown(tensor.data, axis)
    patched = growth.patched(model.stored.config)
    for config, values in _live_configs(module.config, patched):
        for key in (key for key in values if "vocab_size" in key and hasattr(config, key)):
            if getattr(config, key) != values[key]:
                setattr(config, key, values[key])
    if unties:
        model.head.weight = nn.Parameter(model.head.weight.clone(), requires_grad=False)
        module.config.tie_word_embeddings = model.text_config.tie_word_embeddings = False


def vocabulary_axes(model: LanguageModel, source_rows: int) -> dict[str, int]:
    """Find the tensors whose shape follows the vocabulary's size, before or after they grow."""
    larger = Growth(source_rows, model.rows + ROW_MULTIPLE, ())
    with refusing("this model's config allows no other vocabulary size"):
        shapes = model.built(larger.patched(model.stored.config)).state_dict()
    axes = {}
    for name, tensor in model.module.state_dict().items():
        for axis, sizes in enumerate(zip(tensor.shape, shapes[name].shape, strict=True)):
            if sizes == (model.rows, larger.rows):
                axes[name] = axis
            elif sizes[0] != sizes[1]:
                raise _refusal(f"has a tensor, {name}, that is not one row for each id")
    for matrix in model.matrices:
        if not axes.keys() & model.names_of(matrix):
            name = model.names_of(matrix)[0]
            raise _refusal(f"has a second vocabulary size, which {name} follows")
    return axes


def _live_configs(config: Any, values: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Pair a loaded config and its parts with theirs in config.json, which may be flat."""
    yield config, values
    yield config.get_text_config(), dict(text_configs(values)[-1])
    for key, value in values.items():
        if isinstance(value, dict) and hasattr(getattr(config, key, None), "get_text_config"):
            yield from _live_configs(getattr(config, key), value)


def _refusal(cause: str) -> InputError:
    message = f"this model {cause}, so its vocabulary cannot grow; pass --tokenizer-only"
    return InputError("model-unsupported", message)
