"""The rows that a repaired model starts from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import torch
from safetensors.torch import load_file
from torch import Tensor

from tokmend.model.checkpoint.grow import Growth
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.tensor_file import save_tensors
from tokmend.model.data.dataset import Dataset
from tokmend.model.data.objective import Objective, TokenBatch, TokenRow
from tokmend.model.data.stats import CorpusStats
from tokmend.model.init.bigrams import BigramFactors, unit_sized
from tokmend.model.init.output_rows import (
    HELD_BACK,
    fit_output_rows,
    head_inputs,
)
from tokmend.model.init.tying import TiedRows, tie

_TARGET_STATES, _ENGLISH_STATES = 6, 2
"""The fit takes this many states for each dimension of one."""


@dataclass(frozen=True)
class InitialRows:
    """The rows of the ids that are trained, and what they are trained through."""

    ids: Tensor
    input_rows: Tensor
    output_rows: Tensor
    input_features: Tensor
    output_features: Tensor
    whitening: Tensor
    """This whitens the final states. It is empty where the output rows were not fitted."""

    @classmethod
    def of(
        cls,
        model: LanguageModel,
        stats: CorpusStats,
        factors: BigramFactors,
        whitening: Tensor | None = None,
    ) -> Self:
        ids = stats.trained_ids
        return cls(
            ids=ids,
            input_rows=model.embedding.weight[ids],
            output_rows=model.head.weight[ids],
            input_features=factors.features(factors.as_context, len(ids)),
            output_features=factors.features(factors.as_next, len(ids)),
            whitening=torch.empty(0) if whitening is None else whitening,
        )

    @classmethod
    def read(cls, path: Path, device: torch.device) -> Self:
        return cls(**{name: tensor.to(device) for name, tensor in load_file(path).items()})

    def write(self, path: Path) -> None:
        tensors = {f.name: getattr(self, f.name).cpu().contiguous().clone() for f in fields(self)}
        save_tensors(tensors, path, metadata={"format_version": "1"})

    def apply(self, model: LanguageModel) -> None:
        model.embedding.weight[self.ids] = self.input_rows.to(model.embedding.weight)
        model.head.weight[self.ids] = self.output_rows.to(model.head.weight)
        if self.whitening.numel() and model.head.bias is not None:
            model.head.bias[self.ids] = 0  # Fitted rows hold their own constant.


class FittedRows(NamedTuple):
    separate: InitialRows
    loss: float | None = None
    tied: TiedRows | None = None
    """Where the head is tied, these rows serve it and the embedding at once."""

    def kept_tied(self) -> InitialRows:
        if self.tied is None:
            return self.separate
        rows = self.tied.rows
        return replace(self.separate, input_rows=rows, output_rows=rows, whitening=torch.empty(0))


def fit_rows(
    model: LanguageModel,
    dataset: Dataset,
    growth: Growth,
    factors: BigramFactors,
) -> FittedRows:
    """Improve on the means of pieces that a model has once it has grown."""
    stats = dataset.stats
    embedding, new_ids = model.embedding.weight, growth.ids.to(model.device)
    pieces = [
        each or [token.id] for each, token in zip(growth.pieces(), growth.tokens, strict=True)
    ]
    offsets = _bigram_offsets(embedding, factors.as_context[: len(new_ids)])
    means = embedding[new_ids].float()
    if model.kind != "causal":
        embedding[new_ids] = (means + offsets / 2).to(embedding.dtype)
        return FittedRows(InitialRows.of(model, stats, factors))

    # The offsets help a model that cannot tell the pieces apart, and disturb one that can.
    candidates = [means, means + offsets] if factors.as_context.numel() else [means]
    pieces += [[each] for each in stats.trained_ids[len(pieces) :].tolist()]
    firsts = torch.tensor([each[0] for each in pieces], device=model.device)
    target = batches_for(dataset.objective, dataset.text_rows(0), _TARGET_STATES)
    english = head_inputs(
        model, stats, batches_for(dataset.objective, dataset.plain_replay_rows(0), _ENGLISH_STATES)
    )
    fits = []
    for rows in candidates:
        embedding[new_ids] = rows.to(embedding.dtype)
        read = head_inputs(model, stats, target)
        fit = fit_output_rows(model, stats, factors, firsts, read, english)
        fits.append((fit, rows))
    fit, rows = min(fits, key=lambda pair: pair[0].loss)
    embedding[new_ids] = rows.to(embedding.dtype)
    found = InitialRows.of(model, stats, factors, fit.whitening)
    found = replace(found, output_rows=fit.rows.to(embedding.dtype))
    if not model.tied:
        return FittedRows(found)
    unseen = target[: math.ceil(len(target) / HELD_BACK) + 1], len(read.states) // HELD_BACK
    tied = tie(model, stats, found.input_rows, fit.rows, read.states, *unseen)
    return FittedRows(found, fit.loss, tied)


def _bigram_offsets(embedding: Tensor, vectors: Tensor) -> Tensor:
    """Turn the vectors into the embedding's space, as long as its rows are far apart."""
    sample = embedding[:: len(embedding) // 4096 + 1].float()
    spread = (sample - sample.mean(0)).norm(dim=1).mean()
    axes = torch.linalg.qr(torch.randn(embedding.shape[1], vectors.shape[1]))[0]
    offsets: Tensor = unit_sized(vectors) @ axes.T.to(vectors.device) * spread
    return offsets


def batches_for(
    objective: Objective, rows: Iterator[TokenRow], states_a_dimension: int
) -> list[TokenBatch]:
    first, width = next(rows), objective.model.head.weight.shape[1]
    count, at_once = (
        math.ceil(states_a_dimension * width / (len(first.ids) + 1 - len(objective.prefix))),
        objective.model.preset.target_rows,
    )
    chosen = [first, *islice(rows, count - 1)]
    return [objective.collate(chosen[at : at + at_once]) for at in range(0, count, at_once)]
