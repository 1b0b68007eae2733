"""What each use of a new token costs the model in reading, and in predicting the language.

That is how far it moves the states that follow it, times how much an answer and the next tokens
depend on its row. An ending can be badly matched and cost nothing, where a syllable in a thousand
words costs much.
"""

import random
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from tokmend.model.compute import Meter
from tokmend.model.data.material import Material
from tokmend.model.losses.folded_kl import folded_kl
from tokmend.model.losses.outputs import Outputs
from tokmend.model.losses.state_matching import mismatch
from tokmend.model.recipes import READING, TEXT, WINDOWS, Lesson
from tokmend.model.train.classroom import Classroom

_HALF_DEEP = replace(WINDOWS, depth=0.5)
_BLAME = (0.3, 1.0, 0.6, 0.4, 0.3)
"""A position's error is laid on the token there, and on those before it, in these proportions."""
_PRIOR_USES, _LEAST_ERROR = 3, 0.15
"""A token that was seldom seen is taken to be usual, and none has under this share of that."""
_WINDOWS_END, _READINGS_END = 0.36, 0.7
"""These are shares of the time, and texts have the rest."""
_ITERATIONS = 200


def measure_harm(classroom: Classroom, material: Material, meter: Meter, seed: int) -> Tensor:
    """[new tokens], in no unit."""
    rng, tokens = random.Random(seed), 0

    def outputs(lesson: Lesson, until: float) -> Iterator[Outputs]:
        nonlocal tokens
        for examples in lesson.source(material, rng):
            if meter(tokens) >= until:
                return
            found = classroom.outputs(lesson, examples)
            tokens += round(found.batch.ids.numel() * lesson.depth)
            yield found

    count = len(classroom.pieces.of)
    with classroom.quantized():
        errors = _errors(outputs(_HALF_DEEP, _WINDOWS_END), count)
        in_reading = _sensitivities(outputs(READING, _READINGS_END), count)
        return errors * (in_reading + _sensitivities(outputs(TEXT, 1), count))


@torch.no_grad()
def _errors(batches: Iterator[Outputs], count: int) -> Tensor:
    """Share out each position's mismatch among the tokens up to it, by ridge regression."""
    causes, effects = [], []
    for each in batches:
        slots = torch.nn.functional.pad(
            each.softmax.slots[each.batch.ids], (len(_BLAME) - 1, 0), value=-1
        )
        causes.append(slots.unfold(1, len(_BLAME), 1).flip(2).flatten(0, 1).cpu())
        effects.append(mismatch(each).flatten().cpu())
    if not effects or not (errors := torch.cat(effects).nan_to_num()).any():
        return torch.ones(count)
    slots = torch.cat(causes)
    blame, slots = torch.tensor(_BLAME) * (slots >= 0), slots.clamp(min=0)
    total = blame.sum(1)

    def gathered(values: Tensor) -> Tensor:
        return torch.zeros(count).index_add(0, slots.flatten(), (blame * values[:, None]).flatten())

    usual = total @ errors / (total @ total)
    found, scale = torch.full((count,), float(usual)), gathered(total) + _PRIOR_USES
    for _ in range(_ITERATIONS):  # The scale bounds the curvature, so each step descends.
        left = errors - (blame * found[slots]).sum(1)
        found += (gathered(left - left.mean()) - _PRIOR_USES * (found - usual)) / scale
    return found.clamp(min=_LEAST_ERROR * float(usual))


@torch.enable_grad()
def _sensitivities(batches: Iterator[Outputs], count: int) -> Tensor:
    """Give the length of the gradient of KL for one use of each input row."""
    sums, seen = torch.zeros(count), torch.zeros(count)
    for each in batches:
        rows = each.input_rows.detach().requires_grad_()
        unlikely = each.softmax.model.head.weight.mean(0).float().expand_as(each.output_rows)
        loss = folded_kl(replace(each, input_rows=rows, output_rows=unlikely))
        uses = each.softmax.slots[each.batch.ids][each.is_new].bincount(minlength=count).cpu()
        [gradient] = torch.autograd.grad(loss, rows)
        lengths = gradient.norm(dim=1).cpu() * uses.sqrt()
        if lengths.sum() > 0:
            sums, seen = sums + lengths * uses.sum() / lengths.sum(), seen + uses
    return (sums + _PRIOR_USES) / (seen + _PRIOR_USES)
