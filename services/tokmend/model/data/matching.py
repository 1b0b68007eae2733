"""How far the student's layers are from the teacher's, at the boundaries that the two share."""

from collections.abc import Iterable

from torch import Tensor, nn

_MIXERS = ("attn", "attention", "mixer", "mamba")


def mixers_of(blocks: Iterable[nn.Module]) -> list[nn.Module]:
    """Find the part of each block that carries information between positions, if it has one."""
    return [mixer for block in blocks if (mixer := _mixer(block)) is not None]


def mismatch(found: Tensor, wanted: Tensor) -> Tensor:
    """Give each position's squared error, as a share of how much the teacher's states vary.

    The log keeps a few large states from taking all of the gradient.
    """
    found, wanted = found.float(), wanted.float()
    variance = wanted.flatten(0, -2).var(0, correction=0).sum().clamp(min=1e-12)
    return ((found - wanted).square().sum(-1) / variance).log1p()


def _mixer(block: nn.Module) -> nn.Module | None:
    named = ((name.lower(), child) for name, child in block.named_children())
    found = (c for n, c in named if any(word in n for word in _MIXERS) and any(c.children()))
    return next(found, None)
