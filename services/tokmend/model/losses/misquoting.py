"""The odds of a wrong new token in a quotation, against those of the right text.

In free text a token that wins in error is another likely word. In a quotation it is a fault, and
cross-entropy leaves it too near the right one.
"""

import torch
from torch import Tensor

from tokmend.model.losses.outputs import Outputs

_MARGIN = 1.0


def misquoting(outputs: Outputs) -> Tensor:
    softmax = outputs.softmax
    right = outputs.folded_logprobs.gather(1, outputs.folded_labels)
    odds = outputs.logprobs[:, -len(softmax.new_ids) :] - right
    return wrong_choice(odds, softmax.slots[outputs.batch.whole]).mean()


def wrong_choice(odds: Tensor, slots: Tensor) -> Tensor:
    """`odds` is [positions, new tokens], and `slots` has each position's right one, or -1."""
    is_right = slots[:, None] == torch.arange(odds.shape[1], device=odds.device)
    return torch.nn.functional.softplus(odds.masked_fill(is_right, -1e4).logsumexp(1) + _MARGIN)
