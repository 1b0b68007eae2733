"""The candidate tokens in the order of their saving for their harm, and the sizes to try."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from tokmend.model.data.objective import Objective
from tokmend.model.inputs import ModelInputs
from tokmend.report.quality import LEAST_SAVING

_STEP = 1.06
"""Each size saves this many times what the one before it does."""
_IMPOSSIBLE_SCORE = -1e6

_Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Size:
    dropped: frozenset[str]
    saving: float


class Vocabularies:
    """Every smaller vocabulary keeps the candidates' ids, so one set of rows serves them all."""

    def __init__(self, inputs: ModelInputs, student: Objective) -> None:
        self._student, self._tokens = student, inputs.new_tokens.tokens
        self._data = json.loads(student.tokenizer.to_str())
        self.names = [str(student.tokenizer.id_to_token(token.id)) for token in self._tokens]
        slots = {name: slot for slot, name in enumerate(self.names)}
        merges = self._data["model"].get("merges", ())
        parts = {slots[name]: pair for pair in merges if (name := "".join(pair)) in slots}
        self._parts = [[slots[p] for p in parts.get(at, ()) if p in slots] for at in slots.values()]
        self._needs = [self._closure(slot) for slot in slots.values()]
        """Each token needs itself, and all that it is built on."""
        fixed = (slot for name, slot in slots.items() if name not in inputs.optional_tokens)
        self._fixed = set[int]().union(*(self._needs[slot] for slot in fixed))

    @property
    def has_choice(self) -> bool:
        return len(self._fixed) < len(self.names)

    def without(self, dropped: Collection[str]) -> Objective:
        return self._student.using(_tokenizer(self._data, dropped)) if dropped else self._student

    def sizes(self, harms: Sequence[float], lines: Sequence[str], before: int) -> list[Size]:
        """Give ever larger vocabularies, from the least that is worth shipping to all candidates.

        The original takes `before` tokens for `lines`.
        """
        savings = self._added(np.array([len(token.old_ids) - 1.0 for token in self._tokens]))
        groups = self._groups(savings, self._added(np.array(harms)))
        data = _without(self._data, self._absent_from(lines))

        def size(count: int) -> Size:
            dropped = frozenset(self.names[slot] for group in groups[count:] for slot in group)
            encoded = _tokenizer(data, dropped).encode_batch_fast(lines, add_special_tokens=False)
            return Size(dropped, 1 - sum(len(each.ids) for each in encoded) / before)

        least, most = size(0), size(len(groups))
        gained = np.cumsum([max(savings[group].sum(), 0) for group in groups])
        expected = least.saving + (most.saving - least.saving) * gained / max(gained[-1], 1)
        found = [least] if least.saving >= LEAST_SAVING else []
        wanted = max(LEAST_SAVING, _STEP * least.saving)
        while (count := int(np.searchsorted(expected, wanted)) + 1) < len(groups):
            if LEAST_SAVING <= (tried := size(count)).saving < most.saving / _STEP**0.5:
                found.append(tried)
            wanted = _STEP * float(expected[count - 1])
        return [*found, most]

    def _absent_from(self, lines: Sequence[str]) -> set[str]:
        """Give merged tokens that no vocabulary can find in `lines`.

        They are most of a tokenizer, which is built again for each size.
        """
        encoded = self._student.tokenizer.encode_batch(lines, add_special_tokens=False)
        text = "".join(token for each in encoded for token in each.tokens)
        runs = {text[at : at + length] for at in range(len(text)) for length in (2, 3)}
        return {
            name
            for name in set(map("".join, self._data["model"].get("merges", ())))
            if any(name[at : at + 3] not in runs for at in range(max(len(name) - 2, 1)))
        }

    def _closure(self, slot: int) -> set[int]:
        return {slot}.union(*map(self._closure, self._parts[slot]))

    def _added(self, per_use: _Floats) -> _Floats:
        """Give what each token adds over its parts, wherever it stands or is merged further."""
        uses = np.array([token.count + 0.5 for token in self._tokens])
        for slot in sorted(range(len(uses)), key=lambda at: -len(self._needs[at])):
            np.add.at(uses, self._parts[slot], uses[slot])
        of_parts = np.array([per_use[parts].sum() for parts in self._parts])
        added: _Floats = (per_use - of_parts) * uses
        return added

    def _groups(self, savings: _Floats, harms: _Floats) -> list[list[int]]:
        """Take in turn the token that harms least for its saving, with the parts that it lacks."""
        users: list[list[int]] = [[] for _ in self.names]
        for slot, needs in enumerate(self._needs):
            for each in needs - self._fixed:
                users[each].append(slot)
        totals, is_left = np.zeros((2, len(users))), np.ones(len(users), dtype=bool)
        is_left[list(self._fixed)] = False
        own = np.stack([savings, harms])
        for slot, of_slot in enumerate(users):
            totals[:, of_slot] += own[:, slot, None]
        groups = []
        while is_left.any():
            ratios = np.where(is_left, totals[1] / totals[0].clip(min=1e-9), np.inf)
            groups.append([slot for slot in self._needs[int(ratios.argmin())] if is_left[slot]])
            for slot in groups[-1]:
                is_left[slot] = False
                totals[:, users[slot]] -= own[:, slot, None]
        return groups


def _tokenizer(data: dict[str, Any], dropped: Collection[str]) -> Tokenizer:
    return Tokenizer.from_str(json.dumps(_without(data, dropped)))


def _without(data: dict[str, Any], dropped: Collection[str]) -> dict[str, Any]:
    model = dict(data["model"])
    if isinstance(vocab := model["vocab"], list):  # Unigram numbers its pieces by their place.
        model["vocab"] = [[p, _IMPOSSIBLE_SCORE if p in dropped else s] for p, s in vocab]
    else:
        model["vocab"] = {name: at for name, at in vocab.items() if name not in dropped}
        model["merges"] = [each for each in model["merges"] if "".join(each) not in dropped]
    return data | {"model": model}
