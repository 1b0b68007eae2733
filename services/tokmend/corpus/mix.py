"""Several sources become one text, in which each counts for its share of the traffic."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from tokmend.corpus.chats import Message, trainable
from tokmend.corpus.decode import normalize_lines
from tokmend.corpus.scan import END, HELD_OUT_ONE_IN, START, is_held_out, scan
from tokmend.corpus.split import HELD_OUT_BYTES, Split
from tokmend.corpus.words import Words

LEAST_HELD_OUT_BYTES = 1000
_LIGHTEST, _HEAVIEST = 16, 1 << 24
"""Weighted counts are whole numbers, so a word counts between this many times and that many."""


@dataclass(frozen=True)
class Corpus:
    source: str
    split: Split
    has_chats: bool = False
    training_chats: tuple[list[Message], ...] = ()
    """These hold no held-out passage."""

    @classmethod
    def of_chats(cls, source: str, split: Split, chats: Sequence[list[Message]]) -> Self:
        """A chat is trained on up to its first held-out passage. A passage that several chats
        share, as a system prompt is, would cost them all, so it is not held out."""
        held_out = set(split.held_out)
        held = [[_held_passages(each["content"]) & held_out for each in chat] for chat in chats]
        uses = Counter(passage for turns in held for passage in set().union(*turns))
        shared = {passage for passage, count in uses.items() if count > 1}
        ends = (next((at for at, own in enumerate(turns) if own - shared), None) for turns in held)
        cut = (chat[:end] for chat, end in zip(chats, ends, strict=True))
        return cls(
            source,
            replace(split, held_out=[line for line in split.held_out if line not in shared]),
            has_chats=True,
            training_chats=tuple(filter(None, map(trainable, cut))),
        )

    @cached_property
    def characters(self) -> float:
        """Estimate the length of the training part, from that of its sample."""
        sample = self.split.train[:2000]
        own = max(self.split.train_bytes, size(sample))  # Another source may have had it first.
        return max(own * sum(map(len, sample)) / max(size(sample), 1), 1)


def shares_of(corpora: Sequence[Corpus], weights: Sequence[float] = ()) -> list[float]:
    """Without weights, a corpus counts for its length."""
    weights = weights or [corpus.characters for corpus in corpora]
    return [weight / sum(weights) for weight in weights]


def mix(
    corpora: Sequence[Corpus], weights: Sequence[float], *, digest: str, sample_bytes: int
) -> Split:
    """Words and held-out text follow the shares. Training text goes halfway from the sizes to the
    shares, because the rows of a light language have to be learned too."""
    splits = [corpus.split for corpus in corpora]
    boosts = [a / b for a, b in zip(shares_of(corpora, weights), shares_of(corpora), strict=True)]
    sizes = [split.train_bytes for split in splits]
    held_out = _thinned(
        [split.held_out for split in splits],
        [
            boost * max(n / HELD_OUT_ONE_IN / HELD_OUT_BYTES, 1)
            for boost, n in zip(boosts, sizes, strict=True)
        ],
        HELD_OUT_BYTES,
    )
    train = _thinned(
        [split.train for split in splits],
        [
            math.sqrt(boost) * max(n / sample_bytes, 1)
            for boost, n in zip(boosts, sizes, strict=True)
        ],
        sample_bytes,
    )
    words = _joined(splits, [1] * len(splits))
    if weights:
        factors = [min(round(_LIGHTEST * boost / min(boosts)), _HEAVIEST) for boost in boosts]
        words = replace(_joined(splits, factors), unweighted=words)
    return Split(words, train, held_out, sum(sizes), digest, any(each.pruned for each in splits))


def in_proportion(corpora: Sequence[Corpus], weights: Sequence[float]) -> list[str]:
    """Join held-out parts by the shares, where the parts were not drawn at one rate."""
    parts = [corpus.split.held_out for corpus in corpora]
    lengths = (max(sum(map(len, lines)), 1) for lines in parts)
    wanted = [share / n for share, n in zip(shares_of(corpora, weights), lengths, strict=True)]
    return _thinned(parts, wanted, HELD_OUT_BYTES)


def size(lines: Sequence[str]) -> int:
    return len("".join(lines).encode())


def _joined(splits: Sequence[Split], factors: Sequence[int]) -> Words:
    groups = [
        (count * factor, text)
        for split, factor in zip(splits, factors, strict=True)
        for count, text in split.words.groups
    ]
    return Words(tuple(sorted(groups, key=lambda group: -group[0])))


def _thinned(samples: Sequence[list[str]], wanted: Sequence[float], most_bytes: int) -> list[str]:
    """Keep each shuffled sample in proportion to `wanted`, and spread them through each other."""
    sizes = list(map(size, samples))
    large = [each for each, n in zip(wanted, sizes, strict=True) if n >= LEAST_HELD_OUT_BYTES]
    kept = [min(each / max(large or wanted), 1) for each in wanted]
    total = sum(share * n for share, n in zip(kept, sizes, strict=True))
    scale = min(most_bytes / max(total, 1), 1)
    parts = [
        lines[: math.ceil(len(lines) * share * scale - 1e-6)]
        for lines, share in zip(samples, kept, strict=True)
    ]
    placed = [(at / len(part), line) for part in parts for at, line in enumerate(part)]
    return list(dict.fromkeys(line for _, line in sorted(placed, key=lambda pair: pair[0])))


def _held_passages(text: str) -> set[str]:
    found = scan(normalize_lines(f"\n{text}\n".encode())[1:])
    held = found.passages[is_held_out(found.passages)]
    return {found.block[start:end].decode() for start, end in held[:, [START, END]].tolist()}
