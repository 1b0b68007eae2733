"""What the new output rows cost or gain after text in old pieces, as the model mostly writes it.

There the student's final states are the teacher's, or near them with LoRA. So those of earlier
steps are kept, and each step trains the output rows on thousands with no pass through the layers.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from tokmend.model.losses.kept_states import Positions
from tokmend.model.losses.outputs import Outputs
from tokmend.model.losses.whole_characters import breaking

BATCHES_A_STEP, STATES_A_BATCH = 16, 128


def old_spelling(outputs: Outputs) -> Tensor:
    """Give the nats a token over the teacher's, and the penalty on broken characters."""
    memory, softmax = outputs.memory, outputs.softmax
    memory.add(_positions(outputs))
    seen = memory.sample(BATCHES_A_STEP, STATES_A_BATCH)
    odds = softmax.new_logits(seen.states, outputs.output_rows) - seen.old_total[:, None]
    right = odds.gather(1, seen.slots.clamp(min=0)[:, None])[:, 0]
    gain = softplus(right - seen.spelled) * (seen.slots >= 0) * softmax.writes_new_tokens
    broken = breaking(softmax, odds, seen.is_inside)
    return (softplus(odds.logsumexp(1)) - gain + broken).mean()


@torch.no_grad()
def _positions(outputs: Outputs) -> Positions:
    batch, softmax = outputs.batch, outputs.softmax
    places = torch.arange(batch.old_ids.shape[1], device=batch.ends.device)
    has_next = places < batch.ends.amax(1, keepdim=True)
    states, following = outputs.teacher.states[has_next], batch.old_ids.roll(-1, 1)[has_next]
    logits = softmax.old_logits(states)
    total, best = logits.logsumexp(1), logits.amax(1)
    right = logits.gather(1, softmax.column(following))[:, 0]
    rows, at = (outputs.is_new & batch.is_text)[:, 1:].nonzero().T
    starts, ends = batch.ends[rows, at], batch.ends[rows, at + 1]

    def over_pieces(values: Tensor) -> Tensor:
        """Sum them over each new token's pieces, and put the sum where it begins."""
        padded = values.new_zeros(has_next.shape).masked_scatter(has_next, values)
        before, sums = pad(padded.cumsum(1), (1, 0)), torch.zeros_like(padded)
        sums[rows, starts] = before[rows, ends] - before[rows, starts]
        return sums[has_next]

    slots = torch.full_like(batch.old_ids, -1)
    slots[rows, starts] = softmax.slots[batch.ids[rows, at + 1]]
    is_first = torch.zeros_like(has_next)
    is_read = (batch.ids[:, :, None] == batch.ids[:, None]).tril(-1).any(2)
    is_first[rows, starts] = ~is_read[rows, at + 1]
    slots, spelled = slots[has_next], over_pieces(right - total)
    is_foreseen = is_first[has_next] & (over_pieces((right < best).long()) == 0)
    flags = right == best, is_foreseen, softmax.continues[following]
    return Positions(states, total, best, slots, spelled, *flags)
