"""Other ways to take a step than the default's."""

import random
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from benchmarks.screen.teacher import Teacher
from tokmend.model.initialize import Grown
from tokmend.model.learner import Learner
from tokmend.model.objective import Example

_RARE_SAFE_EPSILON, _USES_OF_A_STATE = 1e-3, 4


def rare_safe(_: Grown) -> type[Learner]:
    """Adam's steps shrink with the gradient for a row that the batch lacks."""

    class RareSafe(Learner):
        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            for rows in self.optimizer.param_groups[:2]:
                rows["eps"] = _RARE_SAFE_EPSILON

    return RareSafe


def head_on_cached_states(grown: Grown) -> type[Learner]:
    network, seen = grown.material.network, list[list[Example]]()
    states = network.states

    @cache
    @torch.no_grad()
    def kept(ids: tuple[tuple[int, ...], ...]) -> Tensor:
        return states({"input_ids": torch.tensor(ids)})

    class CachedHead(Learner):
        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            vars(network)["states"] = lambda x: kept(tuple(map(tuple, x["input_ids"].tolist())))

        def step(self, target: list[Example], _: list[Example], rate: float, mix: float) -> float:
            seen.append(target)
            for earlier in random.Random(len(seen)).choices(seen, k=_USES_OF_A_STATE - 1):
                super().step(earlier, [], rate, mix)
            return super().step(target, [], rate, mix)

    return CachedHead


def distilling_states(grown: Grown) -> type[Learner]:
    """The state after a new token is drawn to the original's after its last piece."""

    def loss(_: Learner, row: Example, states: Tensor, wanted: tuple[Tensor, Tensor]) -> Tensor:
        return (states - wanted[0]).square().mean() / wanted[0].var(0).mean()

    return _distilling(grown, loss)


def distilling_chances(grown: Grown) -> type[Learner]:
    """Each label's chance is drawn to the product of its pieces' chances in the original."""

    def loss(
        learner: Learner, row: Example, states: Tensor, wanted: tuple[Tensor, Tensor]
    ) -> Tensor:
        adapters = learner.adapters
        change = adapters.output_change(states, adapters.outputs())
        logits = adapters.network.head(states).index_add(1, adapters.ids, change)
        chances = logits.softmax(1)[range(len(states)), row.labels]
        return torch.nn.functional.binary_cross_entropy(chances, wanted[1].exp().clamp(max=1))

    return _distilling(grown, loss)


def _distilling(
    grown: Grown, loss: Callable[[Learner, Example, Tensor, tuple[Tensor, Tensor]], Tensor]
) -> type[Learner]:
    """One row of each deep step is also read by the original."""
    teacher, material = Teacher(grown), grown.material

    class Distilling(Learner):
        def _try_gradient(
            self, target: list[Example], replay: list[Example], ngram_weight: float
        ) -> float | None:
            nats = super()._try_gradient(target, replay, ngram_weight)
            if replay:
                with self.adapters.lifted():
                    wanted = teacher.read(target[0])
                states = material.network.states(material.objective.collate(target[:1]).inputs)
                torch.autograd.backward(loss(self, target[0], states[0], wanted))
            return nats

    return Distilling
