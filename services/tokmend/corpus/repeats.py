"""A sentence that stands in a text many times is counted once."""

from dataclasses import replace
from typing import Any

import numpy as np

from tokmend.compiled import kernel
from tokmend.corpus.scan import END, HASH, START, Scan, combined

SLOTS = 1 << 23
"""About this many sentences are remembered. Later ones then take their places."""
_PROBES = 8
_LEAST_SENTENCE_BYTES = 24
"""Inside a line, anything shorter is an abbreviation or a common phrase."""
_LONG_WORD_BYTES = 90
"""Thai puts spaces between sentences, and has no mark to end one."""
_SENTENCE_MARKS = ".!?।॥。！？؟۔።။។།։"


class Repeats:
    def __init__(self) -> None:
        self._slots = np.zeros(SLOTS, np.int64)
        self._ends = np.zeros((256, 256), np.bool_)  # By a word's last two bytes.
        for mark in map(str.encode, _SENTENCE_MARKS):
            self._ends[mark[-2] if len(mark) > 1 else slice(None), mark[-1]] = True

    def removed(self, scan: Scan) -> Scan:
        """Drop the words of each sentence that was seen before. Scans must come in text order."""
        text = np.frombuffer(scan.block, np.uint8)
        kept = _drop_seen(text, scan.words, self._ends, self._slots)
        return replace(scan, words=scan.words[:kept])


@kernel
def _was_seen(key: int, slots: Any) -> bool:
    mask = len(slots) - 1
    slot = (key >> 8) & mask
    for _ in range(_PROBES + (key >> 1) % _PROBES):
        if slots[slot] == 0 or slots[slot] == key:
            break
        slot = (slot + 1) & mask
    seen: bool = slots[slot] == key
    slots[slot] = key
    return seen


@kernel
def _drop_seen(text: Any, words: Any, ends: Any, slots: Any) -> int:
    """Move the words that are kept to the front, and return their number."""
    kept = first = key = 0
    for index in range(len(words)):
        start, end = words[index, START], words[index, END]
        if index == first:  # A sentence is the same at the start of a line and after a space.
            key = 0
            for at in range(start + (text[start] == 32), end):
                key = combined(key, text[at])
        else:
            key = combined(key, words[index, HASH])
        is_last = index + 1 == len(words) or words[index + 1, START] != end
        if not (is_last or end - start >= _LONG_WORD_BYTES or ends[text[end - 2], text[end - 1]]):
            continue
        opening = words[first, START]
        is_line = is_last and (opening == 0 or text[opening - 1] == 10)
        is_short = end - opening < _LEAST_SENTENCE_BYTES and not is_line
        if is_short or not _was_seen(key | 1, slots):
            for word in range(index + 1 - first if kept < first else 0):
                for column in range(3):
                    words[kept + word, column] = words[first + word, column]
            kept += index + 1 - first
        first = index + 1
    return kept
