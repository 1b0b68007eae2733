"""Cross-entropy on the corpus, where a new token may be written whole or in its old pieces.

The teacher gives the probability of the pieces after the first. So the student gains by writing a
token whole only where it foresees all of it.
"""

import torch
from torch import Tensor

from tokmend.model.losses.outputs import Outputs


def likelihood(outputs: Outputs) -> Tensor:
    softmax, labels = outputs.softmax, outputs.batch.labels
    whole = outputs.logprobs.gather(1, softmax.column(labels))[:, 0]
    first = outputs.logprobs.gather(1, softmax.column(softmax.first_pieces[labels]))[:, 0]
    either = torch.logaddexp(whole, first + _later_pieces(outputs))
    return -torch.where(softmax.slots[labels] < 0, whole, either).mean()


@torch.no_grad()
def _later_pieces(outputs: Outputs) -> Tensor:
    """[scored]: the teacher's logprob of each label's pieces, the first one aside."""
    batch, softmax = outputs.batch, outputs.softmax
    is_inner = torch.ones_like(batch.old_ids, dtype=torch.bool).scatter(1, batch.ends, False)
    is_inner[:, -1] = False
    logprobs = softmax.teacher(outputs.teacher.states[is_inner])
    following = softmax.column(batch.old_ids.roll(-1, 1)[is_inner])
    found = logprobs.new_zeros(is_inner.shape)
    found[is_inner] = logprobs.gather(1, following)[:, 0]
    return found.cumsum(1).gather(1, batch.ends).diff(dim=1)[batch.is_scored[:, :-1]]
