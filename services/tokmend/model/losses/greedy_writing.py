"""Write a new token whole where the teacher's greedy decoding would spell it out, and only there.

Likelihood is the same for either spelling, and so never asks for this. The labels are those of
sequence-level distillation (Kim and Rush, 2016), at the places where the text agrees with them.
A teacher that copies gives none: a row would learn to win wherever its first piece is copied,
and be written in place of every other character that begins so.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from tokmend.model.losses.misquoting import wrong_choice
from tokmend.model.losses.outputs import Outputs
from tokmend.model.losses.whole_characters import breaking

_SURE = math.log(0.7)
"""Where the teacher is this sure of the right piece, no wrong token may take its place."""


def greedy_writing(outputs: Outputs) -> Tensor:
    softmax, (seen, logits) = outputs.softmax, outputs.recalled
    leads = logits - seen.old_best[:, None]
    lead = leads.gather(1, seen.slots.clamp(min=0)[:, None])[:, 0]
    is_sure = seen.is_chosen & (seen.old_best - seen.old_total > _SURE)
    missed, wrong = softplus(-lead) * seen.is_foreseen, wrong_choice(leads, seen.slots) * is_sure
    return torch.mean(missed + wrong + breaking(softmax, leads, seen.is_inside))
