"""The student's attention layers should give what the teacher's do, at every shared boundary.

This is Token Distillation (Dobler et al., 2025) with the attention outputs of MATT (Haltiuk and
Smywiński-Pohl, 2025).
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from tokmend.model.losses.outputs import Outputs

_MIXERS = ("attn", "attention", "mixer", "mamba")


def state_matching(outputs: Outputs) -> Tensor:
    return mismatch(outputs)[outputs.batch.is_text].mean()


def mismatch(outputs: Outputs) -> Tensor:
    """[rows, S]: the squared error, as a share of how much the teacher's states vary.

    The log keeps a few large states from taking all of the gradient.
    """
    is_text = outputs.batch.is_text
    errors = torch.zeros(is_text.shape, device=is_text.device)
    for found, states in zip(outputs.student.watched, outputs.teacher.watched, strict=True):
        wanted = outputs.aligned(states).float()
        variance = wanted[is_text].var(0, correction=0).sum().clamp(min=1e-12)
        errors = errors + ((found.float() - wanted).square().sum(-1) / variance).log1p()
    return errors / max(len(outputs.student.watched), 1)


def mixers_of(blocks: Iterable[nn.Module]) -> list[nn.Module]:
    """Find the part of each block that carries information between positions, if it has one."""
    return [mixer for block in blocks if (mixer := _mixer(block)) is not None]


def _mixer(block: nn.Module) -> nn.Module | None:
    named = ((name.lower(), child) for name, child in block.named_children())
    found = (c for n, c in named if any(word in n for word in _MIXERS) and any(c.children()))
    return next(found, None)
