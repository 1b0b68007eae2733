"""The training loop."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import torch

from tokmend.model.adapters import Adapters
from tokmend.model.budget import Budget
from tokmend.model.objective import IGNORED, Example, Objective
from tokmend.model.recipe import Recipe
from tokmend.progress import Progress


@dataclass
class Run:
    steps: int = 0
    tokens: int = 0
    losses: list[tuple[float, float]] = field(default_factory=list)


def train(
    adapters: Adapters,
    objective: Objective,
    target: Iterator[Example],
    replay: Iterator[Example],
    recipe: Recipe,
    budget: Budget,
    progress: Progress,
) -> Run:
    network, run = adapters.network, Run()
    optimizer = torch.optim.AdamW(
        adapters.low_ranks.parameters(), recipe.layer_rate, weight_decay=0
    )
    while budget.left > 0:
        batch = objective.collate([*islice(target, 3), *islice(replay, 1)])
        logits = network.logits(batch.inputs).float()
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch.labels.flatten())
        loss.backward()
        optimizer.param_groups[0]["lr"] = recipe.layer_rate * (1 - budget.fraction)
        optimizer.step()
        adapters.zero_grad()
        run.steps += 1
        run.tokens += int((batch.labels != IGNORED).sum())
        run.losses.append((budget.spent, loss.item()))
        progress("training", budget.fraction, loss=loss.item())
    return run
