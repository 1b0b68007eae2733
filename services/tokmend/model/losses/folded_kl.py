"""KL from the teacher's next token to the student's (Hinton et al., 2015), across two vocabularies.

The new token that really comes next is folded into its first piece, since either writes the text.
Probability on any other new token is lost to the teacher's ids, and so counts as error.
"""

import torch
from torch import Tensor

from tokmend.model.losses.outputs import Outputs


def folded_kl(outputs: Outputs) -> Tensor:
    softmax, whole, wanted = outputs.softmax, outputs.batch.whole, outputs.teacher_logprobs
    found, first = (
        outputs.logprobs[:, : wanted.shape[1]],
        softmax.column(softmax.first_pieces[whole]),
    )
    piece = found.gather(1, first)
    either = torch.logaddexp(piece, outputs.logprobs.gather(1, softmax.column(whole)))
    folded = found.scatter(1, first, torch.where(softmax.slots[whole, None] < 0, piece, either))
    return (wanted.exp() * (wanted - folded)).sum(1).mean()
