"""Output rows that are fitted in closed form, on the final states of a little text.

One set of rows follows the corpus's bigrams, and suits a model that does not know the language.
Another shares out the probability of each token's first old piece, and suits one that does.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data.objective import IGNORED, TokenBatch
from tokmend.model.data.stats import CorpusStats
from tokmend.model.init.bigrams import BigramFactors

_RIDGE, _WHITENING_RIDGE = 1e-3, 1e-2
_MIXES = (0.0, 0.25, 0.5, 0.75, 1.0)
HELD_BACK = 6
"""One row of text in this many chooses between fits, and is left out of them."""
_ODDS_IN_ENGLISH, _ODDS_AT_START, _MOST_ODDS = -9.0, -3.0, 3.0
"""These are log odds of the target's own tokens against all the others."""
_STATES_AT_ONCE = 128


@dataclass(frozen=True)
class HeadInputs:
    """What the head was given at each position of some text."""

    ids: Tensor
    labels: Tensor
    states: Tensor
    at_start: Tensor
    others: Tensor
    """This is the log of the summed weight of the ids whose rows stay as they are."""


@dataclass(frozen=True)
class OutputRows:
    rows: Tensor
    loss: float
    """The loss is in nats a token, on target text that the fit did not see."""
    whitening: Tensor


def head_inputs(model: LanguageModel, stats: CorpusStats, batches: list[TokenBatch]) -> HeadInputs:
    ids = torch.cat([batch.inputs["input_ids"] for batch in batches])
    labels = torch.cat([batch.labels for batch in batches])
    scored = labels != IGNORED
    states = torch.cat([model.states(batch.inputs) for batch in batches])[scored]
    others = [
        model.finish(model.head(part)).index_fill_(1, stats.trained_ids, -torch.inf).logsumexp(1)
        for part in states.split(_STATES_AT_ONCE)
    ]
    at_start = (scored.cumsum(1) == 1)[scored]
    return HeadInputs(ids[scored], labels[scored], states.float(), at_start, torch.cat(others))


def spectrum_of(states: Tensor) -> tuple[Tensor, Tensor]:
    """Give the eigenvalues and eigenvectors of the states' second moments, on the CPU."""
    values, axes = torch.linalg.eigh((states.T @ states / len(states)).cpu().double())
    return values, axes


def whitening_of(values: Tensor, axes: Tensor) -> Tensor:
    return (axes / (values + _WHITENING_RIDGE * values.mean()).sqrt()) @ axes.T


def fit_output_rows(
    model: LanguageModel,
    stats: CorpusStats,
    factors: BigramFactors,
    first_pieces: Tensor,
    target: HeadInputs,
    english: HeadInputs,
) -> OutputRows:
    count, held = stats.trained, len(target.states) // HELD_BACK
    states = torch.cat([target.states[held:], english.states])
    others = torch.cat([target.others[held:], english.others])
    at_start = torch.cat([target.at_start[held:], english.at_start])
    slots = stats.slots[target.ids[held:]].clamp(max=len(stats.ids) - 1)
    values, axes = spectrum_of(states)
    inverse = ((axes / (values + _RIDGE * values.mean())) @ axes.T).float().to(states.device)
    whitening = whitening_of(values, axes)

    def direction(wanted: Tensor) -> Tensor:
        """Find the rows whose products with the states come nearest to `wanted`."""
        rows: Tensor = wanted.T @ states @ inverse / len(states)
        return rows

    def gated(rows: Tensor, odds_in_target: Tensor | None) -> Tensor:
        """Raise or lower all rows together, by whether a state is of the target language."""
        parts = states.split(_STATES_AT_ONCE)
        odds = torch.cat([(part @ rows.T).logsumexp(1) for part in parts]) - others
        wanted = torch.full_like(odds, _ODDS_IN_ENGLISH)
        wanted[: len(slots)] = odds[: len(slots)] if odds_in_target is None else odds_in_target
        return rows + direction((wanted.masked_fill(at_start, _ODDS_AT_START) - odds)[:, None])

    one = direction(torch.ones_like(others)[:, None])
    contexts = torch.nn.functional.pad(factors.as_context[slots], (0, 0, 0, len(english.states)))
    by_context = factors.as_next[:count] @ direction(contexts)
    by_bigram = by_context + factors.log_unigram[:count, None] * one
    by_bigram = gated(by_bigram, _bigram_odds(factors, slots, count))
    firsts = model.head.weight[first_pieces].float() * model.logit_scale
    by_piece = gated(firsts + _shares(stats, first_pieces).log()[:, None] * one, None)
    mixes = [by_bigram.lerp(by_piece, share) for share in _MIXES]
    scored = ((head_loss(model, stats, rows, target, held), rows) for rows in mixes)
    loss, rows = min(scored, key=lambda pair: pair[0])
    return OutputRows(rows / model.logit_scale, loss, whitening.float().to(states.device))


def _bigram_odds(factors: BigramFactors, slots: Tensor, count: int) -> Tensor:
    parts = map(factors.logits, slots.split(_STATES_AT_ONCE))
    odds = [part[:, :count].logsumexp(1) - part[:, count:].logsumexp(1) for part in parts]
    return torch.cat(odds).clamp(max=_MOST_ODDS)


def _shares(stats: CorpusStats, first_pieces: Tensor) -> Tensor:
    """Give each trained token's share of the uses of its first old piece."""
    counts = stats.counts + 0.5
    firsts = torch.cat([first_pieces, stats.ids[stats.trained :]])
    totals = counts.new_zeros(len(stats.slots)).index_add(0, firsts, counts)
    return (counts / totals[firsts])[: stats.trained]


def head_loss(
    model: LanguageModel, stats: CorpusStats, rows: Tensor, text: HeadInputs, count: int
) -> float:
    """Give the nats a token of the first `count` positions. `rows` give finished logits."""
    states, labels = text.states[:count], text.labels[:count]
    logits, slots = states @ rows.T, stats.slots[labels]
    trained = logits.gather(1, slots.clamp(max=stats.trained - 1)[:, None])[:, 0]
    fixed = model.finish((states * model.head.weight[labels]).sum(1))
    total = torch.logaddexp(logits.logsumexp(1), text.others[:count])
    return float((total - torch.where(slots < stats.trained, trained, fixed)).mean())
