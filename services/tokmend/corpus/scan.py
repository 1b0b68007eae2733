"""A block of text is cut into words and passages, and some passages are held out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmend.compiled import inlined, kernel

LONGEST_WORD_BYTES = 384
"""Text without spaces is cut here, which bounds the cost of encoding a word."""
PASSAGE_BYTES = 4096
"""A longer line is cut at its next word, so that a file of one line can still be split."""
HELD_OUT_ONE_IN = 32

START, END, HASH = range(3)
_FNV_PRIME = 0x100000001B3
_GOLDEN = -0x61C8864680B583EB


@dataclass(frozen=True)
class Scan:
    """A scan holds spans of `block`, as rows of START, END and HASH."""

    block: bytes
    words: NDArray[np.int64]
    """These are the words of the training passages, each with the space before it."""
    passages: NDArray[np.int64]


def scan(block: bytes) -> Scan:
    """Scan whole lines. Blank ones are skipped."""
    text = np.frombuffer(block, np.uint8)
    # Pages that are never written are never given memory.
    words = np.empty((len(block) + 1, 3), np.int64)
    passages = np.empty((len(block) // 2 + 1, 3), np.int64)
    word_count, passage_count = _scan(text, words, passages)
    return Scan(block, words[:word_count], passages[:passage_count])


def is_held_out(passages: NDArray[np.int64]) -> NDArray[np.bool_]:
    """The choice follows a passage's content, so every copy of it falls on the same side."""
    return np.equal(passages[:, HASH] % HELD_OUT_ONE_IN, 0)


@inlined
def _mix(value: Any) -> Any:
    value = (value ^ (value >> 32)) * _GOLDEN
    return (value ^ (value >> 29)) & 0x7FFFFFFFFFFFFFFF


@inlined
def combined(so_far: Any, value: Any) -> Any:
    return _mix(so_far * _FNV_PRIME + value)


@kernel
def _scan(text: Any, words: Any, passages: Any) -> tuple[int, int]:
    at = word_count = passage_count = 0
    while at < len(text):
        passage_start, first_word, passage_hash, blank = at, word_count, 0, True
        while at < len(text) and text[at] != 10 and at - passage_start < PASSAGE_BYTES:
            start, word_hash = at, text[at] + _FNV_PRIME
            at += 1
            limit = min(len(text), start + LONGEST_WORD_BYTES)
            while at < limit and text[at] != 32 and text[at] != 10:
                word_hash = (word_hash * _FNV_PRIME) ^ text[at]
                at += 1
            while at < len(text) and text[at] & 0xC0 == 0x80:
                word_hash = (word_hash * _FNV_PRIME) ^ text[at]
                at += 1
            blank = blank and text[start] <= 32 and text[at - 1] <= 32 and at - start < 3
            word_hash = _mix(word_hash * _FNV_PRIME)
            words[word_count, START], words[word_count, END] = start, at
            words[word_count, HASH] = word_hash
            word_count += 1
            passage_hash = combined(passage_hash, word_hash)
        if blank or passage_hash % HELD_OUT_ONE_IN == 0:
            word_count = first_word
        if not blank:
            passages[passage_count, START], passages[passage_count, END] = passage_start, at
            passages[passage_count, HASH] = passage_hash
            passage_count += 1
        if at < len(text) and text[at] == 10:
            at += 1
    return word_count, passage_count
