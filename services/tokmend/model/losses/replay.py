"""The probability that new ids take from English and code.

Such text holds no new token, so the rows never change its final states, which are computed once.
This probability is all that the rows can cost it.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from tokmend.model.data.objective import IGNORED, TokenBatch
from tokmend.model.losses.outputs import Outputs
from tokmend.model.losses.softmax import Softmax

_STATES_A_STEP = 512


def replay(outputs: Outputs) -> Tensor:
    """Give the nats a token that the rows cost, on a sample of the states."""
    states, old_total = outputs.english
    drawn = torch.randint(len(states), (_STATES_A_STEP,))
    new = outputs.softmax.new_logits(states[drawn], outputs.output_rows).logsumexp(1)
    return torch.nn.functional.softplus(new - old_total[drawn]).mean()


@torch.no_grad()
def english_states(softmax: Softmax, batches: Iterable[TokenBatch]) -> tuple[Tensor, Tensor]:
    states = []
    for batch in batches:
        softmax.include(batch.labels[batch.labels != IGNORED])
        states.append(softmax.model.states(batch.inputs)[batch.labels != IGNORED])
    return torch.cat(states), torch.cat([softmax.old_logits(s).logsumexp(1) for s in states])
