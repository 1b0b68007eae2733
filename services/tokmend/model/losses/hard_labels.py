"""Cross-entropy on the text itself, the hard labels of Hinton et al. (2015).

No row is read quite as its pieces were, so KL alone always leaves the student behind its teacher.
"""

from torch import Tensor

from tokmend.model.losses.outputs import Outputs


def hard_labels(outputs: Outputs) -> Tensor:
    """A new token and its first piece count alike, so this favours neither spelling."""
    return -outputs.folded_logprobs.gather(1, outputs.folded_labels).mean()
