"""The training loop."""

import time
from itertools import islice

import torch

from tokmend.model.budget import Budget, Run
from tokmend.model.learner import Learner, count_labels
from tokmend.model.snapshot import Snapshot, Weights
from tokmend.progress import Progress

_LOOKS = 6
"""How often in a run the validation slice is scored and a snapshot saved, at the least."""
_MOST_SECONDS_BETWEEN_LOOKS = 600
_MOST_CURVE_POINTS = 200


def train(
    learner: Learner, budget: Budget, run: Run, snapshot: Snapshot, seed: int, progress: Progress
) -> Run:
    """Leaves the adapters in the state that was best on the validation slice, the first included.

    `run` has the time that is spent already. A snapshot takes its place.
    """
    material, team, work = learner.material, learner.team, learner.material.workload
    place, clock = material.network.device.place, _Clock()
    run, best = snapshot.restore(learner) or (run, _weights(learner))

    def agree(*values: float) -> list[float]:
        return team.total(list(values), place)

    def look() -> None:
        nonlocal best
        validation = learner.validate()
        sums = agree(validation.loss, validation.ngram_weight, clock.lap())
        loss, run.ngram_weight, seconds = (each / team.size for each in sums)
        run.seconds += seconds
        if run.kept_loss is None or loss < run.kept_loss:
            run.kept_step, run.kept_loss, best = run.steps, loss, _weights(learner)

    if run.kept_loss is None and budget.fraction(run) < 1:
        look()
    seed = hash((seed, run.steps, team.rank))
    target, replay = material.target_rows(seed), material.replay_rows(seed)
    first, looks, looked_seconds = budget.fraction(run), 0, run.seconds
    while (done := budget.fraction(run)) < 1:
        rows = [*islice(target, work.target_rows)]
        others = [] if run.steps % work.deep_every else [*islice(replay, work.replay_rows)]
        rate = learner.recipe.rate(run.steps + 1, done)
        loss = learner.step(rows, others, rate, run.ngram_weight)
        read = count_labels([*rows, *others]), sum(row.scored_bytes for row in rows)
        seconds, tokens, size = agree(clock.lap(), *read)
        _record(run, seconds / team.size, int(tokens), int(size), loss)
        done = budget.fraction(run)
        progress("training", done, loss=loss)
        overdue = run.seconds - looked_seconds > _MOST_SECONDS_BETWEEN_LOOKS
        due = int(_LOOKS * (done - first) / (1 - first))
        if done == 1 or overdue or due > looks:
            look()
            looks, looked_seconds = due, run.seconds
            if team.leads:
                snapshot.save(learner, run, best)
    with torch.no_grad():
        for parameter, kept in zip(learner.adapters.parameters(), best, strict=True):
            parameter.copy_(kept)
    return run


def _record(run: Run, seconds: float, tokens: int, size: int, loss: float) -> None:
    run.seconds += seconds
    run.tokens += tokens
    run.target_bytes += size
    if run.steps % (run.steps // _MOST_CURVE_POINTS + 1) == 0 and loss < float("inf"):
        run.losses.append((run.seconds, loss))
    run.steps += 1


def _weights(learner: Learner) -> Weights:
    return [parameter.detach().to("cpu", copy=True) for parameter in learner.adapters.parameters()]


class _Clock:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def lap(self) -> float:
        before, self._last = self._last, time.monotonic()
        return self._last - before
