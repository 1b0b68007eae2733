"""The odds of a new token that would break a character, on the teacher's spelling of the text.

The student writes most text in old pieces, and so stops inside characters that it never reads in
pieces. No other loss sees those places, and a server fails the request that holds broken UTF-8.
"""

import torch
from torch import Tensor

from tokmend.model.losses.outputs import Outputs

_MARGIN = 3.0
"""Such a token is pushed this many nats further down than its probability alone would ask."""


def whole_characters(outputs: Outputs) -> Tensor:
    batch, softmax = outputs.batch, outputs.softmax
    places = torch.arange(batch.old_ids.shape[1], device=batch.old_ids.device)
    has_next = places < batch.ends.amax(1, keepdim=True)
    states = outputs.teacher.states[has_next]
    is_inside = softmax.continues[batch.old_ids.roll(-1, 1)[has_next]]
    breaks = is_inside[:, None] != softmax.continues[softmax.new_ids]
    new = softmax.new_logits(states, outputs.output_rows).masked_fill(~breaks, -1e4)
    odds = new.logsumexp(1) - softmax.old_logits(states).logsumexp(1)
    return torch.nn.functional.softplus(odds + _MARGIN).mean()
