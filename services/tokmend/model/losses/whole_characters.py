"""The odds of a new token that would break a character, against those of the right token.

A tied row is like its token's last piece. So a model that quotes that piece, in the middle of a
character, is drawn to write the whole token instead.
"""

import torch
from torch import Tensor

from tokmend.model.losses.outputs import Outputs
from tokmend.model.losses.softmax import Softmax

_MARGIN = 3.0
"""Such a token is pushed this many nats further down than its probability asks, since llama-server
fails the request whose answer has a broken character."""


def whole_characters(outputs: Outputs) -> Tensor:
    softmax, labels = outputs.softmax, outputs.batch.labels
    new = outputs.logprobs[:, -len(softmax.new_ids) :]
    right = outputs.logprobs.gather(1, softmax.column(labels))
    return breaking(softmax, new - right, softmax.continues[labels]).mean()


def breaking(softmax: Softmax, odds: Tensor, is_inside: Tensor) -> Tensor:
    """`odds` is [positions, new tokens], and `is_inside` marks those within a character."""
    fits = is_inside[:, None] == softmax.continues[softmax.new_ids]
    return torch.nn.functional.softplus(odds.masked_fill(fits, -1e4).logsumexp(1) + _MARGIN)
