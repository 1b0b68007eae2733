"""Cross-entropy on a quotation. A model quotes by finding the row that it read, so this is what
makes a row tell its token from all others. It needs no teacher."""

from torch import Tensor

from tokmend.model.losses.outputs import Outputs


def copy(outputs: Outputs) -> Tensor:
    return -outputs.logprobs.gather(1, outputs.softmax.column(outputs.batch.labels)).mean()
