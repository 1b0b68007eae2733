"""Adam, with a peak rate for each group of parameters."""

from typing import Any

import torch
from torch.optim import Adam

from tokmend.model.train.distributed import World

_MOST_GRADIENT_NORM = 1.0


def adam(groups: list[dict[str, Any]], device: torch.device) -> Adam:
    return Adam(groups, betas=(0.8, 0.98), fused=device.type != "mps")


def descend(optimizer: Adam, world: World, rate: float) -> bool:
    """Move at a share `rate` of each peak. A gradient that is not finite moves nothing."""
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    world.average_gradients(parameters)
    if not torch.nn.utils.clip_grad_norm_(parameters, _MOST_GRADIENT_NORM).isfinite():
        return False
    for group in optimizer.param_groups:
        group["lr"] = group["peak"] * rate
    optimizer.step()
    return True
