"""One row for a token's input and output, and whether a second would be worth its size."""

from dataclasses import dataclass

from torch import Tensor

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data.objective import TokenBatch
from tokmend.model.data.stats import CorpusStats
from tokmend.model.init.output_rows import head_inputs, head_loss, spectrum_of

_THRESHOLDS = (0.3, 3.0, 1e9)
"""The output row wins along directions in which the states vary this many times the mean."""
_GAIN_PER_GROWTH = 0.1
"""Untying must lower the loss by this share of the share by which it grows the model."""


@dataclass(frozen=True)
class TiedRows:
    rows: Tensor
    loss: float


def tie(
    model: LanguageModel,
    stats: CorpusStats,
    input_rows: Tensor,
    output_rows: Tensor,
    states: Tensor,
    batches: list[TokenBatch],
    positions: int,
) -> TiedRows:
    """The final states lie mostly along a few directions, and only those make a logit. So a row
    follows its output row along them, and its input row along the rest."""
    values, axes = spectrum_of(states)
    embedding, found = model.embedding.weight, []
    for threshold in _THRESHOLDS:
        main = ((axes * values / (values + threshold * values.mean())) @ axes.T).float().to(states)
        rows = input_rows.float() + (output_rows - input_rows.float()) @ main
        embedding[stats.trained_ids] = rows.to(embedding.dtype)
        read = head_inputs(model, stats, batches)
        loss = head_loss(model, stats, rows * model.logit_scale, read, positions)
        found.append((loss, rows.to(embedding.dtype)))
    loss, rows = min(found, key=lambda pair: pair[0])
    return TiedRows(rows, loss)


def is_worth_untying(model: LanguageModel, gain: float) -> bool:
    return gain > _GAIN_PER_GROWTH * model.head.weight.numel() / model.parameters
