"""KL from the teacher's next token to the student's (Hinton et al., 2015), across vocabularies."""

from torch import Tensor

from tokmend.model.losses.outputs import Outputs


def folded_kl(outputs: Outputs) -> Tensor:
    wanted = outputs.teacher_logprobs
    return (wanted.exp() * (wanted - outputs.folded_logprobs)).sum(1).mean()
