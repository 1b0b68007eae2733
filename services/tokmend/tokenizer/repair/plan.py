"""A plan lists the edits that turn a tokenizer into its repaired form, at any size."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tokmend.record import Record
from tokmend.tokenizer.format.file import Json, Pair, TokenizerFile, added_token


class Addition(NamedTuple):
    """An addition is a whole character, or the merge of `parts`."""

    token: str
    parts: Pair | None
    uses: int
    gain: int
    """It saves this many tokens on the training text."""


class Revival(Record):
    """These edits make dead tokens reachable again."""

    characters: tuple[str, ...] = ()
    merges: tuple[Pair, ...] = ()
    """These take the place of every merge that makes a `dead` token."""
    dead: tuple[str, ...] = ()


class Plan(Record):
    pre_tokenizer: Json | None
    normalizer: Json | None = None
    """Where set, this takes the place of the original's."""
    revival: Revival = Revival()
    recyclable: tuple[str, ...] | None = None
    """In place, the ids of these dead tokens are given away, in this order."""
    additions: tuple[Addition, ...] = ()
    """The best are first, each after its parts, so any start of the list is a vocabulary."""
    counts: dict[str, int] = {}
    """These count the tokens of the training text before any merge is added."""
    scores: dict[str, float] = {}
    """A plan that is read back from a Unigram repair has its pieces' scores."""
    names_left_out: tuple[str, ...] = ()

    def counts_with(self, additions: Iterable[Addition]) -> Counter[str]:
        counts = Counter(self.counts)
        for token, parts, uses, _ in additions:
            if parts:
                counts[token] += uses
                counts[parts[0]] -= uses
                counts[parts[1]] -= uses
        return counts


def apply_plan(original: TokenizerFile, plan: Plan, additions: Sequence[Addition]) -> TokenizerFile:
    """Build the tokenizer with the plan's pattern and revival, and these of its additions."""
    file = original.edited(pre_tokenizer=plan.pre_tokenizer)
    file = file.edited(normalizer=plan.normalizer) if plan.normalizer else file
    tokens = [*plan.revival.characters, *(addition.token for addition in additions)]
    if not tokens:
        return original if file.data == original.data else file
    if original.family == "unigram":
        counts = plan.counts_with(additions)
        return file.edited(model=_with_pieces(original, counts, tokens, plan.scores))
    # An added token outside the model's vocabulary would be renumbered when that grows.
    vocab = dict(original.ids)
    whole = _added_characters(original, additions)
    if plan.recyclable is None:
        vocab |= {token: original.size + index for index, token in enumerate(tokens)}
    else:
        vocab |= {new: vocab.pop(old) for new, old in zip(tokens, plan.recyclable, strict=False)}
    model = original.model | {"vocab": vocab}
    if original.is_bpe:
        model["merges"] = _merges(original, plan, additions, vocab)
    added = original.added_tokens + [added_token(token, vocab[token]) for token in whole]
    return file.edited(model=model, added_tokens=sorted(added, key=lambda token: token["id"]))


def _added_characters(original: TokenizerFile, additions: Sequence[Addition]) -> list[str]:
    """Byte-level BPE has no place for a whole character but among the added tokens."""
    byte_level = original.family == "byte-level-bpe"
    return [addition.token for addition in additions if byte_level and not addition.parts]


def _merges(
    original: TokenizerFile, plan: Plan, additions: Sequence[Addition], vocab: dict[str, int]
) -> list[object]:
    old = original.model["merges"]
    if plan.revival.dead or plan.recyclable:
        gone = {*plan.revival.dead, *(original.vocab.keys() - vocab.keys())}
        old = [
            written
            for written, (left, right) in zip(old, original.merges, strict=True)
            if gone.isdisjoint((left, right, left + right))
        ]
    new = [*plan.revival.merges, *(addition.parts for addition in additions if addition.parts)]
    return [*old, *(map(" ".join, new) if original.merges_are_strings else new)]


def _with_pieces(
    original: TokenizerFile, counts: Counter[str], tokens: Sequence[str], known: dict[str, float]
) -> Json:
    """A new Unigram piece scores just enough to beat every split of itself, so that it replaces
    that run of old pieces and cuts no other word anew. One that they cannot spell scores its
    frequency. None goes below the old minimum, which sets the penalty for unknown text."""
    pieces = list(original.model["vocab"])
    lowest = min(score for _, score in pieces)
    outside = sorted(
        (t["id"], t["content"]) for t in original.added_tokens if t["id"] >= len(pieces)
    )
    pieces += [[content, lowest] for _, content in outside]
    scores, total = dict(pieces), max(counts.total(), 2)
    unknown = {token for token in tokens if _best_split(token, scores) == -math.inf}
    for token in sorted(tokens, key=len):
        frequency = math.log(max(counts[token], 1) / total) if token in unknown else lowest
        scores[token] = round(max(frequency, lowest, _best_split(token, scores) + 0.01), 6)
        scores[token] = known.get(token, max(scores[token], lowest))
    return original.model | {"vocab": pieces + [[token, scores[token]] for token in tokens]}


def _best_split(token: str, scores: dict[str, float]) -> float:
    best = [0.0]
    for end in range(1, len(token) + 1):
        best.append(max(best[at] + scores.get(token[at:end], -math.inf) for at in range(end)))
    return best[-1]
