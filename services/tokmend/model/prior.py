"""Output rows that are fitted in closed form, on the final states of a little text.

Two sets of rows are fitted, and mixed. One follows the corpus's bigrams, and suits a model that
does not know the language. The other shares out the chance of each token's first old piece, and
suits one that does.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from tokmend.model.factors import Factors
from tokmend.model.network import Network
from tokmend.model.objective import Batch
from tokmend.model.usage import Usage

_RIDGE, _WHITENING_RIDGE = 1e-3, 1e-2
_MIXES = (0.0, 0.25, 0.5, 0.75, 1.0)
_HELD_BACK = 6
"""One row of text in this many chooses between fits, and is left out of them."""
_ODDS_IN_ENGLISH, _ODDS_AT_START, _MOST_ODDS = -9.0, -3.0, 3.0
"""The log odds of the target's own tokens against all the others."""
_STATES_AT_ONCE = 128


@dataclass(frozen=True)
class Reading:
    """What the head was given at each position of some text."""

    ids: Tensor
    labels: Tensor
    states: Tensor
    at_start: Tensor
    others: Tensor
    """The log of the summed weight of the ids whose rows stay as they are."""


@dataclass(frozen=True)
class OutputRows:
    rows: Tensor
    loss: float
    """In nats a token, on target text that the fit did not see."""
    whitening: Tensor


def read(network: Network, usage: Usage, batches: list[Batch]) -> Reading:
    ids = torch.cat([batch.inputs["input_ids"] for batch in batches])
    states = torch.cat([network.states(batch.inputs) for batch in batches]).flatten(0, 1)
    others = [
        network.finish(network.head(part))
        .index_fill_(1, usage.trained_ids, -torch.inf)
        .logsumexp(1)
        for part in states.split(_STATES_AT_ONCE)
    ]
    at_start = (torch.arange(ids.shape[1], device=ids.device) == 0).repeat(len(ids))
    labels = torch.cat([batch.labels for batch in batches]).flatten()
    return Reading(ids.flatten(), labels, states.float(), at_start, torch.cat(others))


def fit_output_rows(
    network: Network,
    usage: Usage,
    factors: Factors,
    first_pieces: Tensor,
    first_rows: Tensor,
    target: Reading,
    english: Reading,
) -> OutputRows:
    """`first_pieces` has an old id for each trained token, and `first_rows` that id's old row."""
    count, held = usage.trained, len(target.states) // _HELD_BACK
    states = torch.cat([target.states[held:], english.states])
    others = torch.cat([target.others[held:], english.others])
    at_start = torch.cat([target.at_start[held:], english.at_start])
    slots = usage.slots[target.ids[held:]].clamp(max=len(usage.ids) - 1)
    moments = (states.T @ states / len(states)).cpu().double()
    values, axes = torch.linalg.eigh(moments)
    inverse = ((axes / (values + _RIDGE * values.mean())) @ axes.T).float().to(states.device)
    whitening = (axes / (values + _WHITENING_RIDGE * values.mean()).sqrt()) @ axes.T

    def direction(wanted: Tensor) -> Tensor:
        """The rows whose products with the states come nearest to `wanted`."""
        rows: Tensor = wanted.T @ states @ inverse / len(states)
        return rows

    def gated(rows: Tensor, odds_in_target: Tensor | None) -> Tensor:
        """All raised or lowered together, by whether a state is of the target language."""
        parts = states.split(_STATES_AT_ONCE)
        odds = torch.cat([(part @ rows.T).logsumexp(1) for part in parts]) - others
        wanted = torch.full_like(odds, _ODDS_IN_ENGLISH)
        wanted[: len(slots)] = odds[: len(slots)] if odds_in_target is None else odds_in_target
        return rows + direction((wanted.masked_fill(at_start, _ODDS_AT_START) - odds)[:, None])

    one = direction(torch.ones_like(others)[:, None])
    contexts = torch.nn.functional.pad(factors.as_context[slots], (0, 0, 0, len(english.states)))
    by_bigram = (
        factors.as_next[:count] @ direction(contexts) + factors.log_unigram[:count, None] * one
    )
    by_bigram = gated(by_bigram, _bigram_odds(factors, slots, count))
    by_piece = gated(first_rows + _log_shares(usage, first_pieces)[:, None] * one, None)
    mixes = (by_bigram.lerp(by_piece, mix) for mix in _MIXES)
    scored = ((_loss(network, usage, rows, target, held), rows) for rows in mixes)
    loss, rows = min(scored, key=lambda pair: pair[0])
    return OutputRows(rows / network.logit_scale, loss, whitening.float().to(states.device))


def _bigram_odds(factors: Factors, slots: Tensor, count: int) -> Tensor:
    parts = map(factors.logits, slots.split(_STATES_AT_ONCE))
    odds = [part[:, :count].logsumexp(1) - part[:, count:].logsumexp(1) for part in parts]
    return torch.cat(odds).clamp(max=_MOST_ODDS)


def _log_shares(usage: Usage, first_pieces: Tensor) -> Tensor:
    """Each trained token's share of the times that the old tokenizer began with its first piece."""
    counts = usage.counts + 0.5
    firsts = torch.cat([first_pieces, usage.ids[usage.trained :]])
    totals = counts.new_zeros(len(usage.slots)).index_add(0, firsts, counts)
    return (counts / totals[firsts]).log()[: usage.trained]


def _loss(network: Network, usage: Usage, rows: Tensor, text: Reading, count: int) -> float:
    states, labels = text.states[:count], text.labels[:count]
    logits, slots = states @ rows.T, usage.slots[labels]
    old = network.finish((states * network.head.weight[labels]).sum(1))
    new = logits.gather(1, slots.clamp(max=usage.trained - 1)[:, None])[:, 0]
    total = torch.logaddexp(logits.logsumexp(1), text.others[:count])
    return float((total - torch.where(slots < usage.trained, new, old)).mean())
