"""Input rows that the model reads as it reads the tokens' old pieces.

The student reads short windows round each new token, and the teacher the same bytes. What their
attention layers give is matched at every shared boundary. At first only a third of the model runs,
so a token is seen many times in the time of one training step. Then come the later layers, in which
a model reads a word's meaning and copies it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from tokmend.model.checkpoint.grow import Growth
from tokmend.model.checkpoint.load import LanguageModel, outputs_of
from tokmend.model.compute import Meter
from tokmend.model.data.matching import mismatch, mixers_of
from tokmend.model.data.objective import Objective
from tokmend.model.data.teacher import OldPieces
from tokmend.model.initialize.mixed_rows import MixedRows
from tokmend.model.initialize.piece_states import early_changes
from tokmend.progress import Progress

_SHALLOW, _DEEP = (0.0, 0.3), (0.25, 0.75)
"""These shares of the depth are matched: the first, and from `_DEEP_FROM` of the allowance on."""
_DEEP_FROM = 0.45
_BEFORE, _AFTER = 6, 7
"""A window has this many tokens on each side of the one that it was drawn for."""
_ECHO_TOKENS, _ECHO_LEAD = 14, 3
"""In read mode, so many of a window's old pieces follow it again in the deep part.

They begin so many tokens before the middle one, or later where its last piece would not fit.
"""
_MOST_WINDOWS_A_TOKEN = 200
_MIX = (0.0, 0.7, 1.0, 0.6, 0.5, 0.4)
"""A row starts as this mix of its first, mean and last old pieces, and of their early changes."""
_SHARED_RATE, _OWN_RATE = 0.008, 0.03
_WARM_UP_STEPS = 5
_STATE_WEIGHT = 0.6
_MEASURED_FROM = 0.6
"""A token's error is measured once this much of the allowance is spent."""


@dataclass(frozen=True)
class InputRows:
    rows: Tensor
    errors: Tensor
    """This is the mismatch from each token to its window's end, or NaN where it was seldom seen."""


class _Matching:
    """This runs the first layers of a model that has no rows for the new ids yet."""

    def __init__(
        self,
        model: LanguageModel,
        growth: Growth,
        old: OldPieces,
        rows: MixedRows,
        span: tuple[float, float],
    ) -> None:
        self._model, self._old, self._rows = model, old, rows
        self._slots = torch.full((growth.rows,), -1, device=model.device)
        self._slots[list(old.of)] = torch.arange(len(old.of), device=model.device)
        self._stand_ins = old.nth(0).to(model.device)
        blocks = model.blocks()
        first, depth = (math.ceil(share * len(blocks)) for share in span)
        self._stop = blocks[depth] if depth < len(blocks) else None
        self._mixers = mixers_of(blocks[max(first, 1) : depth])
        self._blocks = list({blocks[at]: None for at in (depth // 2, depth - 1) if blocks})

    def errors(self, windows: Tensor) -> Tensor | None:
        """Give the mismatch at each position but the first, or None if no state has that shape.

        A recurrent model's first passes have no gradient, which also gives None.
        """
        alignment, slots = self._old.align(windows), self._slots[windows]
        with torch.no_grad():
            teachers = self._outputs(alignment.ids)
        with self._rows.put_into(self._model.embedding, slots):
            students = self._outputs(torch.where(slots < 0, windows, self._stand_ins[slots]))
        errors = []
        for (weight, student), (_, teacher) in zip(students, teachers, strict=True):
            wanted = teacher.take_along_dim(alignment.ends[:, 1:, None], 1)
            errors.append(weight * mismatch(student[:, 1:], wanted))
        return torch.stack(errors).sum(0) if any(e.requires_grad for e in errors) else None

    def _outputs(self, ids: Tensor) -> list[tuple[float, Tensor]]:
        with outputs_of(self._mixers) as mixed, outputs_of(self._blocks) as states:
            self._model.states({"input_ids": ids}, before=self._stop)
        mixed, states = (
            [each.float() for each in found if each.shape[:-1] == ids.shape]
            for found in (mixed, states)
        )
        return [(1 / len(mixed), each) for each in mixed] + [
            (_STATE_WEIGHT / len(states), nn.functional.normalize(each, dim=2)) for each in states
        ]


def distil_input_rows(
    repaired: Objective,
    growth: Growth,
    text: Tensor,
    meter: Meter,
    progress: Progress,
    *,
    only_reads: bool,
) -> InputRows:
    """`text` is running text in the new ids. The model has not grown yet."""
    model, old, count = repaired.model, OldPieces(growth), len(growth.tokens)
    rows = MixedRows(
        model.embedding.weight, old, _MIX, early_changes(model, old, repaired.prefix[0])
    )
    shallow, deep = (_Matching(model, growth, old, rows, span) for span in (_SHALLOW, _DEEP))
    optimizer = torch.optim.Adam(rows.groups(_SHARED_RATE, _OWN_RATE), betas=(0.8, 0.98))
    sums, seen, tokens, at_once = torch.zeros(count), torch.zeros(count), 0, model.preset.windows
    drawn = _windows(text, growth.ids, repaired.prefix[0], at_once)
    line_break = repaired.encode("\n")
    for step, (slots, windows) in enumerate(drawn):
        done = max(meter(tokens), step * at_once / (_MOST_WINDOWS_A_TOKEN * count))
        matching = shallow if done < _DEEP_FROM else deep
        read = echoed(windows, old, line_break) if only_reads and matching is deep else windows
        with torch.enable_grad():
            if done >= 1 or (errors := matching.errors(read.to(model.device))) is None:
                break
            optimizer.zero_grad()
            errors.mean().backward()
        if nn.utils.clip_grad_norm_(rows.parameters(), 1.0).isfinite():
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * min((step + 1) / _WARM_UP_STEPS, 1, 1.25 * (1 - done))
            optimizer.step()
        errors, tokens = errors.detach().cpu(), tokens + read.numel()
        if done >= _MEASURED_FROM:
            sums.index_add_(0, slots, errors[:, _BEFORE:].mean(1))
            seen.index_add_(0, slots, torch.ones(len(slots)))
        progress("distilling the input rows", done, loss=float(errors.mean()))
    return InputRows(rows().detach(), (sums / seen).masked_fill(seen < 3, torch.nan))


def echoed(windows: Tensor, old: OldPieces, line_break: list[int]) -> Tensor:
    """Add to each window the old pieces round its middle token, as a model would quote them.

    A model that writes only old tokens must spell a new one out, from its input row alone.
    """
    echoes = []
    for window in windows[:, 1:].tolist():
        pieces = old.spell(window)
        lead, end = (len(old.spell(window[:at])) for at in (_BEFORE - _ECHO_LEAD, _BEFORE + 1))
        start = min(max(lead, end + 1 - _ECHO_TOKENS), len(pieces) - _ECHO_TOKENS)
        echoes.append([*line_break, *pieces[start : start + _ECHO_TOKENS]])
    return torch.cat([windows, torch.tensor(echoes)], 1)


def _windows(text: Tensor, ids: Tensor, start: int, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield places in `ids`, with a window for each. Rare tokens come above their share."""
    ordered, places = text.sort(stable=True)
    firsts = torch.searchsorted(ordered, ids)
    uses = torch.searchsorted(ordered, ids, right=True) - firsts
    while uses.any():
        slots = torch.multinomial(uses.sqrt(), count, replacement=True)
        centres = places[firsts[slots] + torch.randint(2**62, (count,)) % uses[slots]]
        windows = text[(centres[:, None] + torch.arange(-_BEFORE, _AFTER + 1)) % len(text)]
        yield slots, nn.functional.pad(windows, (1, 0), value=start)
