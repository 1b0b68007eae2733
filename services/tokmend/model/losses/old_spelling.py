"""What the new output rows cost or gain after text in old pieces, as the model mostly writes it."""

from torch import Tensor
from torch.nn.functional import softplus

from tokmend.model.losses.outputs import Outputs
from tokmend.model.losses.whole_characters import breaking


def old_spelling(outputs: Outputs) -> Tensor:
    """Give the nats a token over the teacher's, and the penalty on broken characters."""
    softmax, (seen, logits) = outputs.softmax, outputs.recalled
    odds = logits - seen.old_total[:, None]
    right = odds.gather(1, seen.slots.clamp(min=0)[:, None])[:, 0]
    gain = softplus(right - seen.spelled) * (seen.slots >= 0) * softmax.writes_new_tokens
    broken = breaking(softmax, odds, seen.is_inside)
    return (softplus(odds.logsumexp(1)) - gain + broken).mean()
