"""Cross-entropy on the text itself, beside the teacher's soft labels (Hinton et al., 2015).

No row is read quite as its pieces were, so KL alone always leaves the student behind its teacher.
"""

from torch import Tensor

from tokmend.model.losses.outputs import Outputs


def hard_labels(outputs: Outputs) -> Tensor:
    """A new token and its first piece count alike, so this favours neither spelling."""
    softmax = outputs.softmax
    first = softmax.column(softmax.first_pieces[outputs.batch.whole])
    return -outputs.folded_logprobs.gather(1, first).mean()
