"""The training loop."""

import math
import time

import torch

from tokmend.errors import TokmendError
from tokmend.model.train.budget import Budget, TrainState
from tokmend.model.train.learner import Learner
from tokmend.model.train.snapshot import Snapshot, Weights
from tokmend.progress import Progress

_VALIDATIONS = 6
"""A run scores the validation slice and saves a snapshot this often."""
_MOST_SECONDS_BETWEEN_SNAPSHOTS = 60
_MOST_CURVE_POINTS = 200
_SKIPS_FORGIVEN, _MOST_SKIPPED_SHARE = 2, 0.05


def train(
    trainer: Learner,
    budget: Budget,
    state: TrainState,
    snapshot: Snapshot | None,
    seed: int,
    progress: Progress,
) -> TrainState:
    """Leave the weights in the state that was best on the validation slice, the first included.

    `state` has what is spent already. A snapshot takes its place.
    """
    world, device, clock = trainer.world, trainer.model.device, _Clock()
    state, best = (snapshot and snapshot.restore(trainer)) or (state, _weights(trainer))

    def validate() -> None:
        nonlocal best
        loss = trainer.validate(state)
        state.seconds += world.mean([clock.lap()], device)[0]
        if loss is None or state.kept_loss is None or loss < state.kept_loss:
            state.kept_step, state.kept_loss, best = state.steps, loss, _weights(trainer)

    if state.kept_loss is None and budget.fraction(state) < 1:
        validate()
    trainer.begin(hash((seed, state.steps, world.rank)))
    first, validations, saved_at = budget.fraction(state), 0, state.seconds
    while (done := budget.fraction(state)) < 1:
        if (step := trainer.advance(state, done)) is None:
            break
        seconds, tokens, size = world.mean([clock.lap(), step.tokens, step.target_bytes], device)
        _record(state, seconds, round(tokens * world.size), round(size * world.size), step.loss)
        done = budget.fraction(state)
        progress("training", done, **({"loss": step.loss} if math.isfinite(step.loss) else {}))
        due = int(_VALIDATIONS * (done - first) / (1 - first))
        if is_due := done == 1 or due > validations:
            validate()
        if is_due or state.seconds - saved_at > _MOST_SECONDS_BETWEEN_SNAPSHOTS:
            validations, saved_at = due, state.seconds
            if snapshot and world.rank == 0:
                snapshot.save(trainer, state, best)
    with torch.no_grad():
        for parameter, kept in zip(trainer.weights.parameters(), best, strict=True):
            parameter.copy_(kept)
    return state


def _record(state: TrainState, seconds: float, tokens: int, size: int, loss: float) -> None:
    state.seconds += seconds
    state.tokens += tokens
    state.target_bytes += size
    if not math.isfinite(loss):
        state.skipped_steps += 1
    elif state.steps % (state.steps // _MOST_CURVE_POINTS + 1) == 0:
        state.losses.append((state.seconds, loss))
    state.steps += 1
    if state.skipped_steps > _SKIPS_FORGIVEN + _MOST_SKIPPED_SHARE * state.steps:
        raise TokmendError(
            "training-diverged",
            f"{state.skipped_steps} of {state.steps} training steps had a gradient that was not "
            "finite; try another --seed, or --budget-seconds 0 for rows without training",
        )


def _weights(trainer: Learner) -> Weights:
    return [parameter.detach().to("cpu", copy=True) for parameter in trainer.weights.parameters()]


class _Clock:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def lap(self) -> float:
        before, self._last = self._last, time.monotonic()
        return self._last - before
