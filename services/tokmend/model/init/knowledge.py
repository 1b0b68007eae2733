"""How well the original knows the language, which decides whether it is the teacher."""

from collections.abc import Sequence

import torch

from tokmend.model.data import passages
from tokmend.model.data.ngrams import ORDER, NGrams
from tokmend.model.data.objective import Objective

_COUNTED_BYTES, _PASSAGE_BYTES = 2_000_000, 300
_SCORED_SHARE = 1 / 8
"""This share of the bytes that an evaluation scores is scored here."""
_MOST_UNKNOWN_SHARE = 0.01
_POSITIONS_AT_ONCE = 256


def loss_ratio(
    original: Objective, repaired: Objective, lines: Sequence[str], unseen: Sequence[str]
) -> float | None:
    """Give the original's loss on `unseen` over that of a trigram model of `lines` in new tokens.

    Return None where the original's tokenizer cannot spell the text.
    """
    size = int(original.model.preset.held_out_bytes * _SCORED_SHARE)
    most = min(_PASSAGE_BYTES, original.model.context_tokens - len(original.prefix) - 8)
    texts = passages.spread(list(passages.cut(unseen, most)), size)
    rows = [original.row(text) for text in texts]
    if sum(len(row.unknown_text) for row in rows) > _MOST_UNKNOWN_SHARE * len("".join(texts)):
        return None
    counted = repaired.running_text(passages.spread(list(lines), _COUNTED_BYTES))
    scored = torch.tensor([each for text in texts for each in repaired.encode(text)])
    ids, slots = torch.cat([counted, scored]).unique(return_inverse=True)
    ngrams = NGrams(slots[: len(counted)], len(ids), torch.device("cpu"))
    windows = slots[-len(scored) - ORDER + 1 :].unfold(0, ORDER, 1)
    probs = (
        ngrams.after(part[:, :-1]).gather(1, part[:, -1:])
        for part in windows.split(_POSITIONS_AT_ONCE)
    )
    return sum(original.nats(rows)) / max(-sum(float(part.log().sum()) for part in probs), 1e-6)
