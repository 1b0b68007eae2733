"""What the training loop asks of a recipe's trainer."""

from typing import Protocol

from torch import nn
from torch.optim import Adam

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.train.budget import Step, TrainState
from tokmend.model.train.distributed import World


class Learner(Protocol):
    model: LanguageModel
    optimizer: Adam
    world: World

    @property
    def weights(self) -> nn.Module:
        """This holds all that is trained."""

    def begin(self, seed: int) -> None:
        """Start to draw batches."""

    def advance(self, state: TrainState, done: float) -> Step | None:
        """Take a step with `done` of the budget spent. Return None if there is nothing to learn."""

    def validate(self, state: TrainState) -> float | None:
        """Give the loss by which the best state is chosen, or None to keep the latest."""
